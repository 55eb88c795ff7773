"""Make or change an imported image, and then its warm template, which shows that it boots."""

from collections.abc import Awaitable, Callable

from appliance.episode.engine import Engine
from appliance.episode.origins import startup_of
from appliance.errors import AleError
from appliance.imaging.image import Image
from appliance.importing.making import Operator
from appliance.importing.workshop import Means
from appliance.records.events import Listener
from appliance.runs.building import build_log


async def make_image(
    engine: Engine,
    listener: Listener,
    size: tuple[int, int],
    operator: Operator,
    make: Callable[[Means], Awaitable[Image]],
) -> Image:
    """`size` is the processors and the megabytes of its machine."""
    hypervisor = await engine.hypervisor(build_log(listener))
    image = await make(means := Means(engine.state, hypervisor, engine.policy, *size))
    assert image.record.computer
    operator.say("making its template")
    disk_mb = image.record.computer.disk_mb
    startup = startup_of(hypervisor, engine.policy.rules, means.cold(image), image, disk_mb)
    try:
        async with hypervisor.warm_template(startup):
            return image
    except AleError as error:
        advice = f"`ale image edit` can mend it, and `ale image rm {image.key[:12]}` undoes this"
        raise AleError(f"the image is stored, but does not start: {error}\n{advice}") from None
