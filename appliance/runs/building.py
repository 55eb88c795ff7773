"""`ale image build`: shipped recipes by name, and the images of tasks by folder."""

from collections.abc import Mapping
from pathlib import Path

from appliance.episode.engine import Engine
from appliance.errors import AleError
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import BuildLog
from appliance.records.events import Event, Listener
from appliance.taskspec.load import load_tasks, split_variants
from appliance.taskspec.model import Environment


def build_log(listener: Listener) -> BuildLog:
    """For builds that belong to no episode."""
    return lambda image, data: listener(
        Event("images", "build_output", None, {"image": image, "data": data})
    )


async def build_images(
    engine: Engine, targets: list[str], passed: Mapping[str, str], listener: Listener
) -> list[Image]:
    log, built = build_log(listener), {}
    wanted = [pair for target in targets or recipes.names() for pair in _machines(target, passed)]
    for name, environment in wanted:
        async with (
            engine.image(name, environment, log, stand_ins=engine.allows_stand_ins)
            if environment
            else engine.library.recipe(name, log)
        ) as image:
            built[image.key] = image
    return list(built.values())


def _machines(target: str, passed: Mapping[str, str]) -> list[tuple[str, Environment | None]]:
    """The name of each image, and what asks for it unless it is a recipe."""
    known = [*recipes.names(), *recipes.bundles()]
    if target.lower() in known:
        return [(target.lower(), None)]
    if not split_variants(Path(target))[0].exists():
        raise AleError(f"{target} is neither a task folder nor one of {', '.join(known)}")
    tasks = load_tasks([Path(target)], passed)
    return [(task.image_name(each), each) for task in tasks for each in task.machines()]
