"""What an operator can do to an episode while one of its stages runs. All of it is recorded."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from appliance.errors import AleError, RefusedError
from appliance.network.gateway.clock import Clock
from appliance.records.runlock import Intervention

if TYPE_CHECKING:
    from appliance.episode.episode import Episode
    from appliance.episode.stages import Stager


@dataclass
class _Stage:
    stager: "Stager"
    started: float
    paused_sec: float = 0


class Steering:
    def __init__(self, episode: "Episode") -> None:
        self.clock: Clock | None = None
        """The agent's, during its turn."""
        self._episode = episode
        self._stage: _Stage | None = None
        self._paused_at: float | None = None
        self._running = asyncio.Event()
        self._running.set()
        self._visits: list[asyncio.Task[None]] = []
        self._changing = asyncio.Lock()

    @property
    def is_paused(self) -> bool:
        return not self._running.is_set()

    @property
    def elapsed_sec(self) -> float | None:
        """Of the running stage, as its deadline counts it."""
        if self.clock:
            return self.clock.elapsed_sec
        if not (stage := self._stage):
            return None
        return (self._paused_at or time.monotonic()) - stage.started - stage.paused_sec

    @property
    def stager(self) -> "Stager":
        if not self._stage:
            raise RefusedError(f"{self._episode.id} is between stages; try again in a moment")
        return self._stage.stager

    @asynccontextmanager
    async def during(self, stager: "Stager") -> AsyncIterator[None]:
        """A stage that ends while the episode is paused waits here."""
        self._stage = _Stage(stager, time.monotonic())
        try:
            yield
            while self.is_paused:
                await self._running.wait()
        finally:
            with suppress(AleError):
                await self.resume(None)
            self._stage = None
            for visit in self._visits:
                visit.cancel()

    async def host(self, visit: Coroutine[None, None, None]) -> None:
        """A visit to the machine ends with the stage."""
        self._visits.append(task := asyncio.create_task(visit))
        await task

    async def pause(self, by: str) -> None:
        async with self._changing:
            members = self.stager.where.members
            if not self.is_paused:
                self._running.clear()
                self._paused_at = time.monotonic()
                if self.clock:
                    self.clock.hold()
                self.record("pause", by)
                for member in members.values():
                    await member.machine.pause()

    async def resume(self, by: str | None) -> None:
        """`by` is None when the end of the episode calls for it."""
        async with self._changing:
            if not (self._stage and self._paused_at):
                return
            try:
                for member in self._stage.stager.where.members.values():
                    await member.machine.resume()
            finally:
                seconds, self._paused_at = time.monotonic() - self._paused_at, None
                self._stage.paused_sec += seconds
                if self.clock:
                    self.clock.release()
                self.record("resume", by, round(seconds, 1))
                self._running.set()

    def record(
        self,
        action: Literal["pause", "resume", "shell", "control"],
        by: str | None,
        paused_sec: float | None = None,
    ) -> None:
        episode = self._episode
        done = Intervention(
            action=action,
            by=by,
            at=datetime.now(UTC),
            phase=episode.events.phase,
            paused_sec=paused_sec,
        )
        episode.note(interventions=[*episode.lock.interventions, done])
        episode.events.record("intervention", action=action, by=by)
        episode.save_draft()
