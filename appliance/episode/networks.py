"""Give a phase its network. Nothing of it outlasts the phase."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from appliance.documents import read_text
from appliance.episode.episode import Episode
from appliance.episode.stages import Stager
from appliance.errors import GuestError
from appliance.host import site
from appliance.network import diverted
from appliance.network.dialing import Dialer
from appliance.network.egress import Egress
from appliance.network.reach import Reach
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import Network
from appliance.vm import forwards
from appliance.vm.payload import Payload
from appliance.vm.switch import Switch
from guest_agent.wire import LOOPBACK

# Below 1024, so that no unprivileged process can take a port while the host is not on it.
GATEWAY_PORT = 741
PROXY_PORT = 742


@asynccontextmanager
async def networked(
    stager: Stager, phase: str, network: Network, *, without_main: bool = False
) -> AsyncIterator[Stager]:
    """A stager whose commands reach what the rule `network` allows, and its sidecars."""
    episode = stager.episode
    episode.note(networks={**episode.lock.networks, phase: network})
    if network.mode != "no-network" and not without_main:
        stager = await trusting_the_site(stager)
    if stager.where.blueprint.environment.container:
        connecting = _plugged(stager, phase, network, without_main)
    else:
        connecting = _proxied(stager, phase, network)
    async with connecting as online, _forwarded(stager), episode.steering.during(online):
        yield online


@asynccontextmanager
async def _forwarded(stager: Stager) -> AsyncIterator[None]:
    """The ports that the policy leads to a host, whatever the phase's own rule."""
    episode, channel = stager.episode, stager.where.machine.channel
    async with AsyncExitStack() as stack:
        for forward in episode.engine.policy.rules.network.forwards:
            reach = Reach(Network("allowlist", (forward.to,)), HostList([forward.to]))
            egress, url = Egress(Dialer(reach), episode.events.network), urlsplit(f"//{forward.to}")
            carry = partial(diverted.carry, egress, url.hostname or "", url.port or 0)
            await stack.enter_async_context(forwards.listen(channel, forward.port, carry))
        yield


async def trusting_the_site(stager: Stager) -> Stager:
    if not (authorities := site.own_authorities()):
        return stager
    payload = Payload()
    payload.replace(site.CA_IN_GUEST)
    payload.add_text(site.CA_IN_GUEST, read_text(authorities))
    await stager.where.machine.put(payload)
    return replace(stager, defaults=site.CA_VARIABLES)


@asynccontextmanager
async def _proxied(stager: Stager, phase: str, network: Network) -> AsyncIterator[Stager]:
    """The machine has no interface, and its programs are told of a proxy on its loopback."""
    episode = stager.episode
    if network.mode == "no-network" and phase != "agent":  # an agent's attempts are logged
        yield stager
        return
    # What the agent left running is still there beside a shared grader.
    is_among_agents = phase == "verify" and episode.step.grading.mode == "shared"
    token = secrets.token_hex(16) if is_among_agents else None
    # Setup is the author's own code, which is trusted as far as their Dockerfile is.
    egress = _egress(episode, network, token, is_trusted=phase == "setup")
    async with forwards.listen(stager.where.machine.channel, PROXY_PORT, egress.serve):
        variables = egress.variables(f"{LOOPBACK}:{PROXY_PORT}")
        yield replace(stager, egress=egress, overrides=variables)


@asynccontextmanager
async def _plugged(
    stager: Stager, phase: str, network: Network, without_main: bool
) -> AsyncIterator[Stager]:
    """Each machine has an interface, so its programs need not know of any proxy."""
    episode, main, switch = stager.episode, stager.where, Switch()
    own = others = _egress(episode, network)
    if phase == "verify" and episode.step.grading.mode == "shared":
        others = _egress(episode, episode.step.agent_network)  # for what the agent left running
    async with AsyncExitStack() as stack:
        for sidecar in main.sidecars:
            egress = _egress(episode, sidecar.blueprint.environment.network)
            serve = partial(diverted.serve, egress, egress)
            plug = switch.plug(sidecar.machine.channel, sidecar.address, serve, egress.is_open)
            with suppress(GuestError):  # the agent may have wrecked it
                await stack.enter_async_context(plug)
        if not without_main:
            serve, is_open = partial(diverted.serve, own, others), own.is_open or others.is_open
            await stack.enter_async_context(
                switch.plug(main.machine.channel, main.address, serve, is_open)
            )
        yield replace(stager, egress=own)


def _egress(
    episode: Episode, network: Network, token: str | None = None, *, is_trusted: bool = False
) -> Egress:
    rules = episode.engine.policy.rules.network
    dialer = Dialer(Reach(network, HostList(rules.lab_hosts)), rules.trust_site_proxy or is_trusted)
    return Egress(dialer, episode.events.network, token)
