"""Choose how one machine starts: from saved memory, from a template, or from cold."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from appliance.episode import equipment
from appliance.episode.blueprints import Blueprint
from appliance.episode.episode import Episode
from appliance.errors import GuestError, HostError, TaskError
from appliance.imaging.image import Image
from appliance.network.egress import PROXY_PORT, proxy_variables
from appliance.policy.model import Rules
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import DEFAULT_ACCOUNT
from appliance.vm import disks
from appliance.vm.assembly import Origin
from appliance.vm.guest import Command
from appliance.vm.hypervisor import Hypervisor
from appliance.vm.machine import PLAIN, Persona
from appliance.vm.snapshots import Part
from appliance.vm.warm import Startup
from guest_agent.wire import LOOPBACK

_DESKTOP_PATIENCES = 5


@dataclass(frozen=True)
class Start:
    origin: Origin
    disk: Path
    template: str | None = None
    cold_boot_reason: str | None = None
    startup: Startup | None = None
    """What is left to do once it has woken."""


def storage_mb(blueprint: Blueprint, rules: Rules) -> int:
    if computer := blueprint.image.record.computer:
        return computer.disk_mb
    return blueprint.environment.storage_mb or rules.machine.usual_storage_mb


def startup_of(
    hypervisor: Hypervisor,
    rules: Rules,
    cold: Origin,
    image: Image,
    size_mb: int,
    persona: Persona = PLAIN,
    user: str = DEFAULT_ACCOUNT,
) -> Startup:
    """A desktop starts before any task's variables are known, and knows of the agent's proxy."""
    config, desktop = image.record.config, None
    if config.desktop:
        proxy = proxy_variables(
            f"http://{LOOPBACK}:{PROXY_PORT}", HostList(rules.network.lab_hosts)
        )
        seconds = hypervisor.patience * _DESKTOP_PATIENCES
        desktop = Command(config.desktop, seconds, user, env=config.env | proxy)
    return Startup(cold, image, size_mb, persona, desktop)


async def choose_start(
    episode: Episode,
    blueprint: Blueprint,
    persona: Persona,
    part: Part | None,
    held: AsyncExitStack,
) -> Start:
    """`part` is what a snapshot kept of the machine. `held` lasts as long as the machine does."""
    engine, environment, image = episode.engine, blueprint.environment, blueprint.image
    if part and (memory := part.memory) and memory.fits_this_host:
        boot = episode.held.enter_context(engine.library.lease(memory.boot_image))
        return Start(Origin(boot, memory.shape, state=part.memory_file), part.disk)

    rules, hypervisor = engine.policy.rules, await engine.hypervisor(episode.log_build)
    equipment.require_permitted(environment, image, rules)
    config, is_imported, size_mb = (
        image.record.config,
        bool(image.record.computer),
        storage_mb(blueprint, rules),
    )
    size = environment.whole_cpus, environment.machine_memory_mb
    shape = hypervisor.shape(*size, config.display, bool(config.desktop) and not is_imported)
    cold = Origin(image if is_imported else hypervisor.boot, shape)
    user = episode.step.agent_user or blueprint.user
    user = DEFAULT_ACCOUNT if user.partition(":")[0] in ("root", "0") else user
    startup = startup_of(hypervisor, rules, cold, image, size_mb, persona, user)

    if (is_imported or config.desktop) and not (part or environment.gpus):
        try:
            warm = await held.enter_async_context(hypervisor.warm_template(startup))
        except GuestError as error:
            raise (HostError if is_imported else TaskError)(
                f"{image.record.name}: {error}"
            ) from None
        assert warm.disk
        return Start(warm.origin, warm.disk, warm.key)
    disk = (
        part.disk
        if part
        else await held.enter_async_context(disks.blank(engine.state, size_mb, image))
    )
    if not is_imported:
        plain = await hypervisor.template(shape)
        reason = plain.self_test_failure
        return Start(plain.origin, disk, None if reason else plain.key, reason)
    gpus = await held.enter_async_context(equipment.gpus_for(environment, engine.state))
    reason = "a machine with a GPU cannot be forked" if gpus else "only its disk was kept"
    return Start(replace(cold, gpus=gpus), disk, None, reason, None if part else startup)
