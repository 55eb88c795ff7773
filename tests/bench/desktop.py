"""A painted desktop, beside its own cold boot; and an action with a screenshot."""

import asyncio
import io
import time
from functools import partial
from statistics import median
from types import SimpleNamespace

from PIL import Image

from appliance.episode.origins import startup_of
from appliance.harnesses.desktop.actions import Click, Screenshot
from appliance.imaging.library import Library
from appliance.policy.model import load_policy
from appliance.vm.assembly import Origin
from appliance.vm.disks import Disks
from tests.bench.table import duration, ratio_row, row
from tests.rig import Rig, quietly

MEMORY_MB, FORKS, ACTIONS = 2048, 7, 40
PANEL = (0x1C, 0x2B, 0x35)


async def painted(machine):
    """The panel is the last thing to be drawn."""
    while True:
        picture = Image.open(io.BytesIO(await machine.screen.picture()))
        if picture.getpixel((picture.width // 2, picture.height - 2)) == PANEL:
            return
        await asyncio.sleep(0.25)


async def act_and_look(machine):
    """Every screenshot differs from the last, so none is spared its encoding."""
    seat, seconds, last = SimpleNamespace(machine=machine), [], None
    await Click(coordinate=[72, 978]).perform(seat)
    await asyncio.sleep(45)  # a spreadsheet is more to encode than an empty desktop
    for number in range(ACTIONS):
        started = time.monotonic()
        await Click(coordinate=[100 + 20 * number, 300 + 10 * number]).perform(seat)
        _, picture = await Screenshot().perform(seat)
        seconds += [time.monotonic() - started] * (picture != last)
        last = picture
        await asyncio.sleep(0.3)
    return median(seconds), max(seconds)


async def timings(state, boots):
    cold, warm = [], []
    async with Rig.open(state) as rig, Library(state).recipe("ale-desktop", quietly) as image:
        hypervisor = rig.hypervisor
        origin = Origin(hypervisor.boot, hypervisor.shape(1, MEMORY_MB, (1280, 800), True))
        startup = startup_of(hypervisor, load_policy().rules, origin, image, 10240)
        for _ in range(boots):
            started = time.monotonic()
            async with rig.disks(image) as own, hypervisor.machine(origin, own) as machine:
                await machine.run(startup.desktop)
                await painted(machine)
                cold.append(time.monotonic() - started)
        async with hypervisor.warm_template(startup) as template:
            fork = partial(hypervisor.machine, template.origin, Disks.of(image, template.disk))
            for _ in range(FORKS):
                started = time.monotonic()
                async with fork() as machine:
                    await painted(machine)
                    warm.append(time.monotonic() - started)
            async with fork() as machine:
                return median(cold), median(warm), await act_and_look(machine)


def measure(state, options):
    cold, warm, (action, worst) = asyncio.run(timings(state, options.boots))
    ratio_row("A painted desktop, against its cold boot", warm, cold, 30)
    row(
        "A click and a screenshot",
        duration(action),
        "",
        f"at worst {duration(worst)}",
        "150 ms",
        action < 0.15,
    )
