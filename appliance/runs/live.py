"""What running runs are doing now. Each keeps one small file, so watching costs it nothing."""

import os
import select
import time
from pathlib import Path
from typing import Literal

from appliance.documents import Record
from appliance.records.result import Phase

FOLDER = ".live"
_DEAD_AFTER_SEC = 30


class LiveEpisode(Record):
    id: str
    slot: str
    task: str
    agent: str
    phase: Phase | None
    started: float
    elapsed_sec: float | None
    deadline_sec: float | None
    """Both are of the stage that is running."""
    tokens: int | None
    cost: float | None
    is_paused: bool
    has_screen: bool
    quiet_sec: float
    activity: str


class LiveRun(Record):
    format: Literal[1] = 1
    run: str
    pid: int
    socket: Path
    updated: float
    planned: int
    queued: int
    finished: int
    """Attempts, since this process began. A watcher reads the records when it changes."""
    is_held: bool
    waiting_for: str | None
    cost: float
    episodes: list[LiveEpisode]


def live_file(run: Path) -> Path:
    return run.parent / FOLDER / f"{run.name}.json"


def read_live(run: Path) -> LiveRun | None:
    try:
        found = LiveRun.model_validate_json(live_file(run).read_bytes())
    except (OSError, ValueError):
        return None
    return found if time.time() - found.updated < _DEAD_AFTER_SEC and _is_alive(found.pid) else None


def _is_alive(pid: int) -> bool:
    """A killed process may wait a long time to be reaped."""
    try:
        process = os.pidfd_open(pid)
    except ProcessLookupError:
        return False
    has_ended = select.select([process], [], [], 0)[0]
    os.close(process)
    return not has_ended


def live_runs(runs_dir: Path) -> dict[str, LiveRun]:
    found = (read_live(runs_dir / file.stem) for file in (runs_dir / FOLDER).glob("*.json"))
    return {each.run: each for each in found if each}
