"""A timeline of the agent's screen, taken through the hypervisor: `screens/<milliseconds>.png`."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from appliance import limits
from appliance.episode.episode import Episode
from appliance.errors import AleError
from appliance.records.stored import SCREENS
from appliance.vm.machine import Machine

_EVERY_SEC = 2.0
_SLOWER_AFTER_BYTES = 16 * limits.MIB
"""The interval doubles each time this much is stored, so a long episode's timeline stays small."""


class _Recorder:
    def __init__(self, episode: Episode, machine: Machine) -> None:
        self._episode = episode
        self._machine = machine
        self._started = time.monotonic()
        self._last = b""
        self._stored = 0

    async def run(self) -> None:
        while True:
            await self.take()
            await asyncio.sleep(_EVERY_SEC * 2 ** (self._stored // _SLOWER_AFTER_BYTES))

    async def take(self) -> None:
        with suppress(AleError):  # the stage finds out for itself that its machine is gone
            if (picture := await self._machine.screen.picture()) != self._last:
                name = f"{SCREENS}/{round(1000 * (time.monotonic() - self._started)):09}.png"
                self._stored += self._episode.file(name).write_bytes(picture)
                self._last = picture
                self._episode.events.record("screenshot", path=name)


@asynccontextmanager
async def recording(episode: Episode, machine: Machine) -> AsyncIterator[None]:
    if not machine.hardware.shape.display:
        yield
        return
    recorder = _Recorder(episode, machine)
    task = asyncio.create_task(recorder.run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
    await recorder.take()
