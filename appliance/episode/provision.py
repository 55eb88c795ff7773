"""Give an episode its machines, and record each one."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from appliance import digests
from appliance.episode import provenance
from appliance.episode.episode import Episode
from appliance.errors import GuestError, HostError
from appliance.imaging.image import DISK, Image
from appliance.records.runlock import MachineIdentity, Openness, Resources, Size
from appliance.taskspec.model import Environment, NetworkMode
from appliance.vm import disks
from appliance.vm.disks import Disks
from appliance.vm.launcher import Origin
from appliance.vm.machine import Machine

_UPSTREAM_NAMES: dict[NetworkMode, Openness] = {
    "no-network": "block",
    "allowlist": "allowlist",
    "public": "open",
}


@dataclass(frozen=True)
class Blueprint:
    """An environment with its image built."""

    environment: Environment
    image: Image
    bundle: Image | None = None
    """A harness's programs, for the machine that the agent works in."""


@dataclass(frozen=True)
class TaskMachine:
    machine: Machine
    blueprint: Blueprint
    identity: MachineIdentity
    lifetime: AsyncExitStack

    async def release(self) -> None:
        """End the machine before the episode does."""
        await self.lifetime.aclose()


@dataclass(frozen=True)
class Blueprints:
    solver: Blueprint
    verifier: Blueprint


async def build_blueprint(episode: Episode, environment: Environment) -> Blueprint:
    lease = episode.engine.library.for_task(episode.task.name, environment.image, episode.log_build)
    return Blueprint(environment, await episode.held.enter_async_context(lease))


async def with_bundle(episode: Episode, blueprint: Blueprint, name: str | None) -> Blueprint:
    if not name:
        return blueprint
    bundle = await episode.held.enter_async_context(
        episode.engine.library.recipe(name, episode.log_build)
    )
    agent = episode.lock.agent
    episode.note(
        bundle=provenance.of_image(bundle),
        agent=agent.model_copy(update={"integrity": agent.integrity or bundle.record.digest}),
    )
    return replace(blueprint, bundle=bundle)


async def with_verifier(episode: Episode, solver: Blueprint) -> Blueprints:
    """The verifier's image is built up front: finding it broken later would waste the agent."""
    environment = episode.task.verify_environment
    if episode.task.verify_mode != "separate":
        return Blueprints(solver, solver)
    if environment.image.digest == episode.lock.task.environment_digest:
        return Blueprints(solver, Blueprint(environment, solver.image))
    return Blueprints(solver, await build_blueprint(episode, environment))


async def provision(
    episode: Episode,
    role: str,
    blueprint: Blueprint,
    scratch: Path | None = None,
    saved: Origin | None = None,
) -> TaskMachine:
    """A new machine. It starts with a blank disk, or with a copy of `scratch`."""
    engine, environment = episode.engine, blueprint.environment
    hypervisor = await engine.hypervisor(episode.log_build)
    episode.note(host=provenance.of_host(hypervisor, engine.policy))
    lifetime = await episode.held.enter_async_context(AsyncExitStack())

    storage_mb = environment.storage_mb or engine.policy.rules.machine.default_storage_mb
    disk = scratch or await lifetime.enter_async_context(disks.blank(engine.state, storage_mb))
    if saved:
        origin, template, reason = saved, None, None
    else:
        display = blueprint.image.record.config.display
        found = await hypervisor.template(environment.cpus, environment.memory_mb, display)
        origin, template, reason = found.origin, found.key, found.self_test_failure

    console = await lifetime.enter_async_context(_console(episode, role))
    bundle = blueprint.bundle.folder / DISK if blueprint.bundle else None
    launch = hypervisor.machine(origin, Disks(blueprint.image.folder / DISK, disk, bundle), console)
    try:
        machine = await lifetime.enter_async_context(launch)
    except GuestError as error:
        if scratch:  # an agent wrote that disk
            raise
        raise HostError(f"a new machine did not come up: {error}") from None

    definition = episode.file(f"machines/{role}.xml")
    definition.write_text(machine.domain.xml, "utf-8")
    asked = {"cpus": environment.cpus, "memory_mb": environment.memory_mb}
    network = episode.task.agent_network if role == "solver" else episode.task.verify_network
    identity = MachineIdentity(
        role=role,
        start="saved-memory" if saved else "cold-boot" if reason else "fork",
        cold_boot_reason=reason,
        template=None if reason else template,
        definition=digests.of_file(definition),
        kernel=origin.boot.record.files[machine.hardware.kernel.name],
        display=origin.shape.display,
        image=provenance.of_image(blueprint.image),
        resources=Resources(
            requested=Size(**asked, storage_mb=environment.storage_mb),
            effective=Size(**asked, storage_mb=storage_mb),
            network_mode=_UPSTREAM_NAMES[network.mode],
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
    return TaskMachine(machine, blueprint, identity, lifetime)


@asynccontextmanager
async def _console(episode: Episode, role: str) -> AsyncIterator[bytearray]:
    console = bytearray()
    try:
        yield console
    finally:
        episode.file(f"machines/{role}.console").write_bytes(console)
