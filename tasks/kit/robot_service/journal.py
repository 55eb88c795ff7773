"""Every action that was applied, and a checkpoint after each call. A call without one is lost."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROWS, EVENTS = "trajectory_live.f64", "episode.jsonl"


@dataclass
class Progress:
    episode: int = 1
    calls: int = 0
    rows: int = 0
    control_steps: int = 0
    control_steps_total: int = 0
    """The journal has this many actions, of which the last `control_steps` are this episode's."""
    reason: str | None = None
    state_sha: str = ""
    started: float | None = None


def events(folder: Path) -> list[dict[str, Any]]:
    """A line that a crash cut short is left out."""
    file = folder / EVENTS
    return (
        [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []
    )


def last_episode(folder: Path, width: int) -> tuple[Progress, NDArray[np.float64]]:
    """As of the last checkpoint."""
    checkpoints = [event["progress"] for event in events(folder) if event["ev"] == "checkpoint"]
    if not checkpoints:
        return Progress(), np.empty((0, width))
    progress = Progress(**checkpoints[-1])
    steps, before = progress.control_steps, progress.control_steps_total - progress.control_steps
    actions = np.fromfile(folder / ROWS, np.float64, steps * width, offset=8 * width * before)
    return progress, actions.reshape(steps, width)


class Journal:
    def __init__(self, folder: Path, kept_values: int) -> None:
        """What came after the last checkpoint is dropped."""
        folder.mkdir(parents=True, exist_ok=True)
        self._rows, self._events = ((folder / name).open("ab", 0) for name in (ROWS, EVENTS))
        self._rows.truncate(8 * kept_values)
        self._events.truncate((folder / EVENTS).read_bytes().rfind(b"\n") + 1)

    def record(self, event: str, **fields: object) -> None:
        self._events.write(json.dumps({"ts": time.time(), "ev": event, **fields}).encode() + b"\n")

    def checkpoint(self, actions: NDArray[Any], progress: Progress, note: str = "") -> None:
        self._rows.write(actions.astype(np.float64).tobytes())
        self.record("checkpoint", progress=asdict(progress), note=note)
