"""Give a phase its network. Nothing of it outlasts the phase."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from appliance.documents import read_text
from appliance.episode import equipment
from appliance.episode.episode import Episode
from appliance.episode.errands import Errands
from appliance.episode.stages import Stager
from appliance.errors import AleError, GuestError
from appliance.harnesses.base import DESKTOP_PORT
from appliance.host import site
from appliance.host.pipes import Pipe, splice
from appliance.network import card, diverted
from appliance.network.dialing import Dialer
from appliance.network.egress import PROXY_PORT, Egress
from appliance.network.reach import Reach
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import Network
from appliance.vm import forwards
from appliance.vm.channel import Channel
from appliance.vm.payload import Payload
from appliance.vm.switch import Switch
from guest_agent.wire import LOOPBACK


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
    async with (
        connecting as online,
        _forwarded(stager),
        _desktop_served(online, phase),
        _services_reached(online, phase),
        episode.steering.during(online),
    ):
        yield online


@asynccontextmanager
async def _forwarded(stager: Stager) -> AsyncIterator[None]:
    """The ports that the policy leads to a host, whatever the phase's own rule."""
    episode, blueprint, machine = stager.episode, stager.where.blueprint, stager.where.machine
    licences = equipment.licences_with(blueprint.environment, blueprint.image)
    granted = equipment.forwards_for(licences, episode.engine.policy.rules)
    servers = tuple(forward.to for forward in granted)
    reach = Reach(Network("allowlist", servers), HostList(servers))
    egress = Egress(Dialer(reach), episode.events.network)
    ends = [(url.hostname or "", url.port or 0) for url in (urlsplit(f"//{to}") for to in servers)]
    async with AsyncExitStack() as stack:
        for forward, end in zip(granted, ends, strict=True):
            carry = partial(diverted.carry, egress, *end)
            await stack.enter_async_context(forwards.listen(machine.channel, forward.port, carry))
        if (computer := blueprint.image.record.computer) and computer.has_card:
            account, qemu = episode.engine.state.account, machine.domain.process().pid
            hosts, ports = {host for host, _ in ends}, {port for _, port in ends}
            await stack.enter_async_context(card.connected(account, qemu, ports, egress, hosts))
        yield


@asynccontextmanager
async def _desktop_served(stager: Stager, phase: str) -> AsyncIterator[None]:
    async def serve(pipe: Pipe) -> None:
        from appliance.harnesses.desktop import server  # the SDK is slow to load

        await server.serve(Errands(stager), pipe)

    async with AsyncExitStack() as stack:
        if phase == "agent" and stager.where.blueprint.has_desktop:
            channel = stager.where.machine.channel
            await stack.enter_async_context(forwards.listen(channel, DESKTOP_PORT, serve))
        yield


@asynccontextmanager
async def _services_reached(stager: Stager, phase: str) -> AsyncIterator[None]:
    async def carry(service: Channel, port: int, pipe: Pipe) -> None:
        with suppress(OSError, AleError):  # it may be starting again
            async with forwards.connect(service, LOOPBACK, port) as other:
                await splice(pipe, other)

    async with AsyncExitStack() as stack:
        for sidecar in stager.where.sidecars if phase == "agent" else ():
            if port := sidecar.blueprint.environment.port:
                own, serve = (
                    stager.where.machine.channel,
                    partial(carry, sidecar.machine.channel, port),
                )
                await stack.enter_async_context(forwards.listen(own, port, serve))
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
