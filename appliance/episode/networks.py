"""Give a phase its network. Nothing of it outlasts the phase."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from appliance.documents import read_text
from appliance.episode.stages import Stager
from appliance.host import site
from appliance.network.dialing import Dialer
from appliance.network.egress import Egress
from appliance.network.reach import Reach
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import Network
from appliance.vm import forwards
from appliance.vm.payload import Payload
from guest_agent.wire import LOOPBACK

# Below 1024, so that no process of the agent's can take a port while the host is not on it.
GATEWAY_PORT = 741
PROXY_PORT = 742


@asynccontextmanager
async def networked(stager: Stager, phase: str, network: Network) -> AsyncIterator[Stager]:
    """A stager whose commands go through the proxy, under the rule `network`."""
    async with _proxied(stager, phase, network) as online, stager.episode.steering.during(online):
        yield online


@asynccontextmanager
async def _proxied(stager: Stager, phase: str, network: Network) -> AsyncIterator[Stager]:
    episode, machine = stager.episode, stager.where.machine
    episode.note(networks={**episode.lock.networks, phase: network})
    is_closed = network.mode == "no-network"
    if is_closed and phase != "agent":  # an agent is refused by the proxy, which logs the attempt
        yield stager
        return

    rules = episode.engine.policy.rules.network
    # Setup is the author's own code, which is trusted as far as their Dockerfile is.
    dialer = Dialer(
        Reach(network, HostList(rules.lab_hosts)), rules.trust_site_proxy or phase == "setup"
    )
    # What the agent left running is still there beside a shared grader.
    is_among_agents = phase == "verify" and episode.task.verify_mode == "shared"
    egress = Egress(
        dialer, episode.events.network, secrets.token_hex(16) if is_among_agents else None
    )
    defaults = {} if is_closed else await _trust_the_site(stager)
    async with forwards.listen(machine.channel, PROXY_PORT, egress.serve):
        variables = egress.variables(f"{LOOPBACK}:{PROXY_PORT}")
        yield replace(stager, egress=egress, defaults=defaults, overrides=variables)


async def _trust_the_site(stager: Stager) -> dict[str, str]:
    if not (authorities := site.own_authorities()):
        return {}
    payload = Payload()
    payload.replace(site.CA_IN_GUEST)
    payload.add_text(site.CA_IN_GUEST, read_text(authorities))
    await stager.where.machine.put(payload)
    return site.CA_VARIABLES
