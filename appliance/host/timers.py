"""Timeouts that stand still while their machine is paused."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Timers:
    def __init__(self) -> None:
        self._held_at: float | None = None
        self._deadlines: dict[asyncio.Timeout, float] = {}
        self.running = asyncio.Event()
        self.running.set()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        deadline = (self._held_at or asyncio.get_running_loop().time()) + seconds
        async with asyncio.timeout_at(None if self._held_at else deadline) as timeout:
            self._deadlines[timeout] = deadline
            try:
                yield
            finally:
                del self._deadlines[timeout]

    def hold(self) -> None:
        self.running.clear()
        self._held_at = self._held_at or asyncio.get_running_loop().time()
        for timeout in self._deadlines:
            if not timeout.expired():
                timeout.reschedule(None)

    def release(self) -> None:
        self.running.set()
        now = asyncio.get_running_loop().time()
        held, self._held_at = now - (self._held_at or now), None
        for timeout in self._deadlines:
            self._deadlines[timeout] += held
            if not timeout.expired():
                timeout.reschedule(self._deadlines[timeout])
