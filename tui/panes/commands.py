"""An episode's commands and their output, as in a terminal."""

import shlex
from pathlib import Path

from textual.content import Content

from appliance import api
from tui import cells
from tui.feed import Feed
from tui.panes.base import Tail

_STYLES = {"stdout": "", "stderr": cells.WARN}
_INDENT = Content("  ")


class Commands(Feed):
    def __init__(self, logs: Path) -> None:
        super().__init__("Nothing has run yet.")
        self._logs = logs
        self._tails: dict[str, Tail] = {}
        self._model_steps: set[int] = set()
        self._is_shown = False
        """Whether the current tool's output was shown as it came, and need not be again."""

    def hear(self, event: api.Json) -> None:
        match event["kind"]:
            case "phase_started":
                self.read_logs(is_growing=False)
                self.add(f"── {event['phase']} ──", cells.DIM)
            case "command_started":
                self.add(shlex.join(event["argv"]), "bold", cells.plain("$ ", cells.BUSY))
                is_for_machines = event["argv"][0].startswith(
                    api.BUNDLE
                )  # its steps tell it better
                self._follow(
                    Path(event["log"]).name, {} if is_for_machines else dict.fromkeys(_STYLES, 0)
                )
            case "step" | "observation" | "tool_started" | "tool_finished":
                self._hear_agent(event)
            case "intervention":
                self.add(f"{event['action']}, by {event['by'] or 'the engine'}", cells.WARN)
            case "failure":
                self.add(event["message"], cells.BAD)

    def _hear_agent(self, event: api.Json) -> None:
        match event["kind"]:
            case "step" if (step := event["step"]).get("llm_call_count"):
                self._model_steps.add(step["step_id"])
                self._is_shown = False
                self._add_step(step)
            case "tool_started":
                self._follow("agent", {stream: event[stream] for stream in _STYLES})
            case "tool_finished":
                if self._is_shown:
                    self.read_logs(is_growing=False, until=event)
                self._tails = {}
            case "observation" if (result := event["observation"])["step_id"] in self._model_steps:
                if not self._is_shown:
                    style = cells.WARN if "extra" in result else ""
                    self.add(api.trajectory.words(result["content"]).rstrip(), style, _INDENT)
                self._is_shown = False

    def _add_step(self, step: api.Json) -> None:
        if said := step["message"].strip():
            self.add(said, f"italic {cells.DIM}")
        for call in step.get("tool_calls", ()):
            name = cells.plain(f"{call['function_name']:.30} ", cells.BUSY)
            self.add(api.trajectory.spelt_out(call["arguments"]), "bold", name)

    def _follow(self, log: str, offsets: dict[str, int]) -> None:
        self._tails = {
            stream: Tail(self._logs / f"{log}.{stream}", at) for stream, at in offsets.items()
        }

    def read_logs(self, *, is_growing: bool, until: api.Json | None = None) -> None:
        for stream, tail in self._tails.items():
            if news := tail.news(is_growing=is_growing, until=until[stream] if until else None):
                self._is_shown = True
                self.add(news, _STYLES[stream], _INDENT)
