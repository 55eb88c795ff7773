"""Keep a run's live file current."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from appliance.records.events import Event, activity_of
from appliance.records.summary import agent_label
from appliance.runs.live import LiveEpisode, LiveRun, live_file
from appliance.runs.run import Attempt, Run

_EVERY_SEC = 0.5


class _Publisher:
    def __init__(self, run: Run, socket: Path) -> None:
        self._run = run
        self._socket = socket
        self._heard: dict[str, float] = {}
        self._activity: dict[str, Event] = {}
        run.listeners.append(self._hear)

    def _hear(self, event: Event) -> None:
        name = event.episode_id
        self._heard[name] = time.monotonic()
        has_model = name in self._run.running and self._run.running[name].episode.meter
        is_noise = event.kind == "output" and event.phase == "agent" and has_model
        if event.kind in ("step", "output", "build_output", "phase_started") and not is_noise:
            self._activity[name] = event
        elif event.kind == "episode_finished":
            del self._heard[name]
            self._activity.pop(name, None)

    def write(self, path: Path) -> None:
        run = self._run
        status = LiveRun(
            run=run.folder.name,
            pid=os.getpid(),
            socket=self._socket,
            updated=time.time(),
            planned=len(run.slots),
            queued=len(run.queue),
            finished=run.finished,
            is_held=run.is_held,
            waiting_for=run.waiting_for,
            cost=run.spent[0],
            episodes=list(map(self._describe, run.running.values())),
        )
        with suppress(OSError):  # a full disk is for the episodes to report
            path.with_suffix(".new").write_text(status.model_dump_json())
            path.with_suffix(".new").replace(path)

    def _describe(self, attempt: Attempt) -> LiveEpisode:
        episode, now = attempt.episode, time.monotonic()
        lock, usage, steering = episode.lock, episode.usage, episode.steering
        effort, latest = lock.agent.settings.get("effort"), self._activity.get(episode.id)
        return LiveEpisode(
            id=episode.id,
            slot=attempt.slot.id,
            task=lock.task.name,
            agent=agent_label(lock.agent.harness, lock.agent.model, str(effort or "")),
            phase=episode.events.phase,
            started=episode.started_at.timestamp(),
            elapsed_sec=steering.elapsed_sec,
            deadline_sec=lock.timeouts.get(episode.events.phase or ""),
            tokens=usage.total_tokens if usage else 0,
            cost=usage.cost_usd if usage else 0,
            is_paused=steering.is_paused,
            has_screen=any(machine.display for machine in lock.machines),
            quiet_sec=0 if steering.is_paused else now - self._heard.get(episode.id, now),
            activity=activity_of(latest)[:200] if latest else "",
        )


@asynccontextmanager
async def publishing(run: Run, socket: Path) -> AsyncIterator[None]:
    publisher, path = _Publisher(run, socket), live_file(run.folder)

    async def keep_current() -> None:
        while True:
            publisher.write(path)
            await asyncio.sleep(_EVERY_SEC)

    task = asyncio.create_task(keep_current())
    try:
        yield
    finally:
        task.cancel()
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
