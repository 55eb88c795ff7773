"""What a machine needs of this host besides room: its image's devices, licences and GPUs."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager

from appliance.episode.engine import Engine
from appliance.errors import RefusedError
from appliance.host import locks
from appliance.host.state import Gpu, State
from appliance.imaging.image import Image
from appliance.imaging.library import Library
from appliance.policy.model import Forward, Rules
from appliance.taskspec.model import Environment, Task
from appliance.vm.pc import vfio_device

_ASK_AGAIN_SEC = 0.5


def require_available(task: Task, engine: Engine) -> None:
    """As far as can be told before any image is built."""
    if reasons := dict.fromkeys(
        why for each in task.environments() for why in _lacks(each, engine)
    ):
        raise RefusedError(f"{task.name} cannot run here:" + "".join(f"\n  {r}" for r in reasons))


def require_permitted(environment: Environment, image: Image, rules: Rules) -> None:
    for reason in _excesses(environment, image, rules):
        raise RefusedError(reason)


def licences_of(environment: Environment, library: Library) -> set[str]:
    name = environment.image.imported
    return licences_with(environment, library.imported(name) if name else None)


def licences_with(environment: Environment, image: Image | None) -> set[str]:
    computer = image and image.record.computer
    return {*environment.licences, *(computer.licences if computer else ())}


def forwards_for(licences: set[str], rules: Rules) -> list[Forward]:
    return [each for each in rules.network.forwards if not each.name or each.name in licences]


@asynccontextmanager
async def gpus_for(environment: Environment, state: State) -> AsyncIterator[tuple[str, ...]]:
    """All at once or none, so that two machines never wait for each other's."""
    while True:
        with ExitStack() as held:
            taken: list[str] = []
            for gpu in _suitable(environment, state):
                (folder := state.directory("gpus") / gpu.address).mkdir(exist_ok=True)
                if len(taken) < environment.gpus and held.enter_context(locks.if_free(folder)):
                    taken.append(gpu.address)
            if len(taken) == environment.gpus:
                yield tuple(taken)
                return
        if len(_suitable(environment, state)) < environment.gpus:
            raise RefusedError(f"{environment.key}.gpus asks for more than this host lists")
        await asyncio.sleep(_ASK_AGAIN_SEC)


def _suitable(environment: Environment, state: State) -> list[Gpu]:
    types = [each.lower() for each in environment.gpu_types]
    listed = state.settings.gpus if environment.gpus else []
    return [gpu for gpu in listed if not types or gpu.type.lower() in types]


def _lacks(environment: Environment, engine: Engine) -> Iterator[str]:
    state, rules, image = engine.state, engine.policy.rules, None
    settings = state.root / "settings.toml"
    if name := environment.image.imported:
        try:
            image = engine.library.imported(name)
        except RefusedError as error:
            yield str(error)
            return
        if image.system is not environment.system:
            yield f"it is a {environment.system.title} task, and {name} is {image.system.title}"
        yield from _excesses(environment, image, rules)
    granted = {*map(str.lower, state.settings.seats), *(f.name for f in rules.network.forwards)}
    for licence in sorted(licences_with(environment, image) - granted):
        where = f"a name in the policy's network.forwards nor in the seats of {settings}"
        yield f"it needs the licence {licence}, which is neither {where}"
    if len(gpus := _suitable(environment, state)) < environment.gpus:
        wanted = f"{environment.gpus} {' or '.join(environment.gpu_types)}".strip()
        yield f"{environment.key}.gpus asks for {wanted}, and {settings} lists {len(gpus)}"
    for gpu in gpus:
        if not vfio_device(gpu.address).exists():
            yield f"the GPU at {gpu.address} is not bound to the driver vfio-pci"


def _excesses(environment: Environment, image: Image, rules: Rules) -> Iterator[str]:
    computer, most = image.record.computer, rules.machine
    devices = {
        "display": image.record.config.display,
        "tpm": computer and computer.has_tpm,
        "card": computer and computer.has_card,
    }
    for device in (name for name, is_wanted in devices.items() if is_wanted):
        if device not in most.devices:
            yield f"the image asks for a {device}, which is not in machine.devices"
    if computer and computer.disk_mb > most.max_storage_mb:
        yield f"the image's disk of {computer.disk_mb} MB is over machine.max_storage_mb"
    if computer and computer.disk_mb < (environment.storage_mb or 0):
        advice = "import it with a larger --disk-gb"
        yield f"{environment.key}.storage_mb is over the image's {computer.disk_mb} MB; {advice}"
