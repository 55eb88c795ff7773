"""The live view of running episodes."""

import time
from dataclasses import dataclass, field
from typing import get_args

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from appliance.records.events import Event, activity_of
from appliance.records.result import Phase
from appliance.text import one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAMES_PER_SEC = 6


@dataclass
class _Row:
    done: dict[Phase | None, Text] = field(default_factory=dict)
    current: Phase | None = None
    since: float = 0
    activity: str = ""
    is_model: bool = False

    def phases(self) -> Text:
        return Text("  ").join(map(self._phase, get_args(Phase)))

    def _phase(self, phase: Phase) -> Text:
        if phase in self.done:
            return self.done[phase]
        if phase != self.current:
            return Text(phase, "dim")
        elapsed = time.monotonic() - self.since
        frame = _SPINNER[int(elapsed * _FRAMES_PER_SEC) % len(_SPINNER)]
        return Text(f"{frame} {phase} {elapsed:.0f}s", "bold cyan")


class LiveView(Live):
    def __init__(self) -> None:
        self._rows: dict[str, _Row] = {}
        console = Console(stderr=True)
        super().__init__(
            console=console,
            refresh_per_second=_FRAMES_PER_SEC,
            transient=True,
            redirect_stdout=False,
        )

    def get_renderable(self) -> RenderableType:
        lines = []
        for name, row in list(self._rows.items()):
            activity = Text(one_line(row.activity), "dim", no_wrap=True, overflow="ellipsis")
            lines += [Text(name, "bold"), *([row.phases()] if row.current else []), activity]
        return Group(*lines)

    def update_from(self, event: Event) -> None:
        if event.kind == "waiting":
            self.console.print(Text(f"waiting for {event.fields['for']}", "dim"))
            return
        row, fields = self._rows.setdefault(event.episode_id, _Row()), event.fields
        match event.kind:
            case "phase_started":
                row.current, row.since, row.activity = event.phase, time.monotonic(), ""
                row.is_model = False
            case "phase_finished":
                mark, colour = ("✓", "green") if fields["outcome"] == "succeeded" else ("✗", "red")
                took = f"{fields['duration_ms'] / 1000:.1f}s"
                row.done[event.phase] = Text(f"{mark} {event.phase} {took}", colour)
            case "step" | "build_output":
                row.activity = activity_of(event) or row.activity
            case "call":
                row.is_model = True
            case "output" if not row.is_model:
                row.activity = activity_of(event) or row.activity
            case "episode_finished":
                del self._rows[event.episode_id]
                self.console.print(Text(event.episode_id, "bold"), row.phases(), sep="\n")
