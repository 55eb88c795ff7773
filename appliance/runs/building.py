"""`ale image build`: shipped recipes by name, and the images of tasks by folder."""

from collections.abc import Mapping
from pathlib import Path

from appliance.errors import AleError
from appliance.host.state import State
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import Library
from appliance.records.events import Event, Listener
from appliance.taskspec.load import load_tasks
from appliance.taskspec.model import ImageSource


async def build_images(
    state: State, targets: list[str], passed: Mapping[str, str], listener: Listener
) -> list[Image]:
    def log(image: str, data: bytes) -> None:
        listener(Event("images", "build_output", None, {"image": image, "data": data}))

    library, built = Library(state), {}
    wanted = [pair for target in targets or recipes.names() for pair in _sources(target, passed)]
    for name, source in wanted:
        async with library.for_task(name, source, log) as image:
            built[image.key] = image
    return list(built.values())


def _sources(target: str, passed: Mapping[str, str]) -> list[tuple[str, ImageSource]]:
    if target.lower() in recipes.names():
        return [(target, ImageSource(reference=target.lower()))]
    if not Path(target).exists():
        raise AleError(f"{target} is neither a task folder nor one of {', '.join(recipes.names())}")
    return [
        (task.name, environment.image)
        for task in load_tasks([Path(target)], passed)
        for environment in (task.environment, task.verify_environment)
    ]
