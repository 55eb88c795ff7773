"""Give an episode its machines, and record each one."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from appliance import digests
from appliance.episode import equipment, provenance
from appliance.episode.addresses import address_of, persona_of
from appliance.episode.blueprints import Blueprint
from appliance.episode.episode import Episode
from appliance.episode.origins import Start, choose_start, storage_mb
from appliance.errors import GuestError, HostError
from appliance.records.runlock import MachineIdentity, Openness, Resources, Size
from appliance.taskspec.model import MAIN, Environment, NetworkMode
from appliance.vm.disks import Disks
from appliance.vm.machine import Machine
from appliance.vm.microvm import Microvm
from appliance.vm.snapshots import Part, Snapshot

_UPSTREAM_NAMES: dict[NetworkMode, Openness] = {
    "no-network": "block",
    "allowlist": "allowlist",
    "public": "open",
}


@dataclass(frozen=True)
class TaskMachine:
    machine: Machine
    blueprint: Blueprint
    address: str
    lifetime: AsyncExitStack
    sidecars: tuple["TaskMachine", ...] = ()

    @property
    def members(self) -> dict[str, "TaskMachine"]:
        return {each.blueprint.environment.name: each for each in (self, *self.sidecars)}

    @property
    def shown(self) -> Machine:
        """The one whose screen is watched and recorded."""
        machines = (each.machine for each in self.members.values())
        return next((each for each in machines if each.hardware.shape.display), self.machine)

    async def release(self) -> None:
        """End it, and its sidecars, before the episode does."""
        for each in self.members.values():
            await each.lifetime.aclose()


async def provision(
    episode: Episode, role: str, blueprint: Blueprint, snapshot: Snapshot | None = None
) -> TaskMachine:
    """A machine and its sidecars: new, or as a snapshot has them."""
    started = []
    for each in (blueprint, *blueprint.sidecars):
        name = each.environment.name
        part = snapshot.part(name) if snapshot else None
        own_role = role if name == MAIN else f"{role}.{name}"
        started.append(await _start(episode, own_role, each, blueprint.environment, part))
    return replace(started[0], sidecars=tuple(started[1:]))


async def provision_on(
    episode: Episode, role: str, blueprint: Blueprint, disk: Path
) -> TaskMachine:
    """One machine alone, on a copy of a disk, with nothing running."""
    return await _start(episode, role, blueprint, blueprint.environment, Part(disk))


async def _start(
    episode: Episode, role: str, blueprint: Blueprint, group: Environment, part: Part | None
) -> TaskMachine:
    engine, environment = episode.engine, blueprint.environment
    hypervisor = await engine.hypervisor(episode.log_build)
    episode.note(host=provenance.of_host(hypervisor, engine.policy))
    lifetime = await episode.held.enter_async_context(AsyncExitStack())

    persona = persona_of(environment, group)
    start = await choose_start(episode, blueprint, persona, part, lifetime)
    if part and part.memory and part.memory.bundle and start.origin.state == part.memory_file:
        bundle = episode.held.enter_context(engine.library.lease(part.memory.bundle))
        blueprint = replace(blueprint, bundle=bundle)

    console = await lifetime.enter_async_context(_console(episode, role))
    own = Disks.of(blueprint.image, start.disk, blueprint.bundle)
    try:
        launch = hypervisor.machine(start.origin, own, console, persona)
        machine = await lifetime.enter_async_context(launch)
        if start.startup:
            await start.startup.run_in(machine)
    except GuestError as error:
        if part:  # an agent wrote that disk
            raise
        raise HostError(f"a new machine did not come up: {error}") from None
    _record(episode, role, machine, start, blueprint)
    return TaskMachine(machine, blueprint, address_of(environment, group), lifetime)


def _record(
    episode: Episode, role: str, machine: Machine, start: Start, blueprint: Blueprint
) -> None:
    definition = episode.step_file("machines", f"{role}.xml")
    definition.write_text(machine.domain.xml, "utf-8")
    asked, step, shape = blueprint.environment, episode.step, start.origin.shape
    network = step.agent_network if role == "solver" else step.grading.network
    hardware, size_mb = machine.hardware, storage_mb(blueprint, episode.engine.policy.rules)
    files = machine.boot.record.files
    identity = MachineIdentity(
        role=role,
        step=step.name,
        start="fork"
        if start.template
        else "cold-boot"
        if start.cold_boot_reason
        else "saved-memory",
        cold_boot_reason=start.cold_boot_reason,
        template=start.template,
        definition=digests.of_file(definition),
        kernel=files[hardware.kernel.name] if isinstance(hardware, Microvm) else None,
        display=shape.display,
        licences=sorted(equipment.licences_with(asked, blueprint.image)),
        gpus=list(start.origin.gpus),
        image=provenance.of_image(blueprint.image),
        resources=Resources(
            requested=Size(cpus=asked.cpus, memory_mb=asked.memory_mb, storage_mb=asked.storage_mb),
            effective=Size(cpus=asked.cpus, memory_mb=shape.memory_mb, storage_mb=size_mb),
            network_mode=_UPSTREAM_NAMES[(network if asked.name == MAIN else asked.network).mode],
        ),
    )
    episode.note(machines=[*episode.lock.machines, identity])
    sizes = {"image": identity.image, "resources": identity.resources}
    if role == "solver":
        episode.note(**sizes)
    elif role == "verifier":
        episode.note(verification=episode.lock.verification.model_copy(update=sizes))
    episode.events.record(
        "machine_started", role=role, start=identity.start, pid=machine.domain.pid
    )


@asynccontextmanager
async def _console(episode: Episode, role: str) -> AsyncIterator[bytearray]:
    console, file = bytearray(), episode.step_file("machines", f"{role}.console")
    try:
        yield console
    finally:
        file.write_bytes(console)
