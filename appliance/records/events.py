"""An episode's traces: what happened, a JSON line at a time, written as it happens."""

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
NETWORK = "trace.network.jsonl"
TRANSPORT = "trace.transport.jsonl"


@dataclass(frozen=True)
class Event:
    episode_id: str
    kind: str
    phase: Phase | None
    fields: Mapping[str, Any]


Listener = Callable[[Event], None]


def activity_of(event: Event) -> str:
    """What an event shows its episode to be doing, in a line that may hold anything."""
    fields = event.fields
    if event.kind == "step" and (step := fields["step"])["source"] == "agent":
        calls = (
            f"{c['function_name']} {_gist(c['arguments'])}" for c in step.get("tool_calls", ())
        )
        return next(calls, step["message"][:200])
    if event.kind not in ("output", "build_output"):
        return ""
    line: str = fields["data"][-400:].decode(errors="replace").strip().rpartition("\n")[2]
    return f"building {fields['image']}: {line}" if event.kind == "build_output" else line


def _gist(arguments: Mapping[str, object]) -> str:
    return " ".join(f"{value!s:.200}" for value in list(arguments.values())[:3])


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class OpenPhase:
    outcome: PhaseOutcome = "succeeded"


class Trace:
    """One file of events. Whoever lets a guest add to it stops when it is full."""

    def __init__(self, log: "EventLog", path: Path, most_bytes: int) -> None:
        self._log = log
        self._path = path
        self.most_bytes = most_bytes
        self.size = 0
        self._sequence = itertools.count(1)

    @property
    def is_full(self) -> bool:
        return self.size >= self.most_bytes

    def record(self, kind: str, **fields: object) -> None:
        line = {"schema_version": 1, "seq": next(self._sequence), "timestamp": timestamp()}
        line |= {"kind": kind, "episode_id": self._log.episode_id, "phase": self._log.phase}
        with self._path.open("a") as file:
            self.size += file.write(json.dumps(line | fields, separators=(",", ":")) + "\n")
        self._log.announce(kind, **fields)


class EventLog:
    def __init__(self, folder: Path, episode_id: str, listener: Listener, most_bytes: int) -> None:
        self.episode_id = episode_id
        self.phase: Phase | None = None
        self.spans: list[PhaseSpan] = []
        self.execution = Trace(self, folder / FILE, most_bytes)
        self.network = Trace(self, folder / NETWORK, most_bytes)
        self.transport = Trace(self, folder / TRANSPORT, most_bytes)
        self._listener = listener

    def announce(self, kind: str, **fields: object) -> None:
        """Tell whoever is watching, and keep no line of it."""
        with suppress(OSError):  # a closed terminal must not cost the episode
            self._listener(Event(self.episode_id, kind, self.phase, fields))

    def record(self, kind: str, **fields: object) -> None:
        self.execution.record(kind, **fields)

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
