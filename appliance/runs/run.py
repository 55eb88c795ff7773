"""A run: a folder of episodes, a few at a time."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.evidence import Retention
from appliance.episode.phases import run_episode
from appliance.errors import AleError, RefusedError
from appliance.harnesses.agent import Agent
from appliance.policy.admission import admit
from appliance.records.events import Listener
from appliance.taskspec.model import Task


def run_folder(runs_dir: Path, run_id: str | None = None, prefix: str = "") -> Path:
    if run_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", run_id):
        raise AleError(f"{run_id!r} cannot name a run; use letters, digits and ._-")
    return runs_dir / (run_id or prefix + secrets.token_hex(4))


class Run:
    def __init__(self, engine: Engine, folder: Path, listener: Listener) -> None:
        self.folder = folder
        self.episodes: list[Episode] = []
        self._engine = engine
        self._listener = listener
        self._queue: list[Callable[[], Awaitable[None]]] = []

    def add(self, task: Task, agent: Agent, retention: Retention) -> Episode:
        """Queue an episode, or refuse its task. Nothing starts before `execute`."""
        admit(task, self._engine.policy)
        if (has := task.environment.memory_mb) < (needs := agent.harness.least_memory_mb):
            raise RefusedError(
                f"{task.name} has an environment.memory_mb of {has}, "
                f"and {agent.harness.name} alone needs {needs}; raise it, or use builtin"
            )
        name = f"{task.name.lower().replace('/', '.')}-{secrets.token_hex(4)}"
        episode = Episode(self._engine, task, agent.identity, self.folder / name, self._listener)
        self.episodes.append(episode)
        self._queue.append(partial(run_episode, episode, agent, retention))
        return episode

    async def execute(self, concurrency: int) -> None:
        """If cancelled, this returns once the episodes under way are signed as cancelled."""
        self.folder.mkdir(parents=True, exist_ok=True)
        slots = asyncio.Semaphore(concurrency)

        async def in_turn(run: Callable[[], Awaitable[None]]) -> None:
            async with slots:
                await run()

        tasks = [asyncio.create_task(in_turn(run)) for run in self._queue]
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in tasks:
            if not task.cancelled():
                task.result()  # an episode raises only if its record could not be written
