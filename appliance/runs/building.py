"""`ale image build`: shipped recipes by name, and the images of tasks by folder."""

from collections.abc import Mapping
from pathlib import Path

from appliance.errors import AleError
from appliance.host.state import State
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import BuildLog, Library
from appliance.records.events import Event, Listener
from appliance.taskspec.load import load_tasks, split_variants
from appliance.taskspec.model import ImageSource


def build_log(listener: Listener) -> BuildLog:
    """For builds that belong to no episode."""
    return lambda image, data: listener(
        Event("images", "build_output", None, {"image": image, "data": data})
    )


async def build_images(
    state: State, targets: list[str], passed: Mapping[str, str], listener: Listener, stand_ins: bool
) -> list[Image]:
    library, log, built = Library(state), build_log(listener), {}
    wanted = [pair for target in targets or recipes.names() for pair in _sources(target, passed)]
    for name, source in wanted:
        async with (
            library.for_task(name, source, log, stand_ins=stand_ins)
            if source
            else library.recipe(name, log)
        ) as image:
            built[image.key] = image
    return list(built.values())


def _sources(target: str, passed: Mapping[str, str]) -> list[tuple[str, ImageSource | None]]:
    """The name of each image, and its source unless it is a recipe."""
    known = [*recipes.names(), *recipes.bundles()]
    if target.lower() in known:
        return [(target.lower(), None)]
    if not split_variants(Path(target))[0].exists():
        raise AleError(f"{target} is neither a task folder nor one of {', '.join(known)}")
    return [
        (task.image_name(environment), environment.image)
        for task in load_tasks([Path(target)], passed)
        for group in task.environments()
        for environment in group.members
    ]
