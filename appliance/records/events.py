"""`trace.execution.jsonl`: what happened, written as it happens."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from appliance.records.result import Phase, PhaseOutcome, PhaseSpan

FILE = "trace.execution.jsonl"


@dataclass(frozen=True)
class Event:
    episode_id: str
    kind: str
    phase: Phase | None
    fields: Mapping[str, Any]


Listener = Callable[[Event], None]


@dataclass
class OpenPhase:
    outcome: PhaseOutcome = "succeeded"


class EventLog:
    def __init__(self, folder: Path, episode_id: str, listener: Listener) -> None:
        self.phase: Phase | None = None
        self.spans: list[PhaseSpan] = []
        self._path = folder / FILE
        self._episode_id = episode_id
        self._listener = listener
        self._sequence = itertools.count(1)

    def announce(self, kind: str, **fields: object) -> None:
        """Tell whoever is watching, and keep no line of it."""
        with suppress(OSError):  # a closed terminal must not cost the episode
            self._listener(Event(self._episode_id, kind, self.phase, fields))

    def record(self, kind: str, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"schema_version": 1, "seq": next(self._sequence), "timestamp": now, "kind": kind}
        line |= {"episode_id": self._episode_id, "phase": self.phase, **fields}
        with self._path.open("a") as file:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")
        self.announce(kind, **fields)

    @contextmanager
    def during(self, phase: Phase) -> Iterator[OpenPhase]:
        self.phase = phase
        self.record("phase_started")
        started_at, started = datetime.now(UTC), time.monotonic()
        current = OpenPhase()
        try:
            yield current
        except BaseException as error:
            current.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
            raise
        finally:
            span = PhaseSpan(
                phase=phase,
                outcome=current.outcome,
                started_at=started_at,
                finished_at=datetime.now(UTC),
                duration_ms=round(1000 * (time.monotonic() - started)),
            )
            self.spans.append(span)
            self.record("phase_finished", outcome=span.outcome, duration_ms=span.duration_ms)
