"""The agent at work: its screen and that screen's past or, with no display, its commands."""

import shlex
from contextlib import suppress
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from appliance import api
from appliance.text import duration
from tui import cells
from tui.feed import Feed
from tui.panes.base import Pane, Tail
from tui.panes.picture import Picture, decode


class Timeline(Static, can_focus=True):
    pass


class Live(Pane):
    BINDINGS = [
        Binding("left", "step(-1)", "timeline", key_display="←→", priority=True),
        Binding("right", "step(1)", show=False, priority=True),
        Binding("v", "switch", "view"),
    ]

    def __init__(self, stored: api.Stored) -> None:
        super().__init__(stored)
        self._events = api.TraceReader(stored.folder / api.events.FILE)
        self._tails: list[tuple[Tail, str]] = []
        self._frames: list[Path] = []
        self._at: int | None = None
        """The frame that is shown, if it is not the latest."""
        self._shown = b""
        self._has_screen = self._wants_commands = self._is_asking = self._is_live = False
        self._model_steps: set[int] = set()

    def compose(self) -> ComposeResult:
        yield Feed("Nothing has run yet.")
        yield Picture()
        yield Timeline()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._has_screen and (action == "switch" or not self._wants_commands)

    def action_switch(self) -> None:
        self._wants_commands = not self._wants_commands
        self._arrange()

    def action_step(self, by: int) -> None:
        at = max((len(self._frames) - 1 if self._at is None else self._at) + by, 0)
        self._at = at if at < len(self._frames) - 1 else None
        self._draw()

    def catch_up(self, row: api.EpisodeRow) -> None:
        self._is_live = bool(row.live)
        for event in self._events.news():
            self._hear(event)
        self._read_logs(is_growing=self._is_live)
        if not self._has_screen and (self._frames or (row.live and row.live.has_screen)):
            self._has_screen = True
            self._arrange()
        if self.has_class("screen"):
            self._draw()

    def _arrange(self) -> None:
        self.set_class(not self._wants_commands, "screen")
        self.query_one(Feed if self._wants_commands else Timeline).focus()
        self.refresh_bindings()

    def _hear(self, event: api.Json) -> None:
        feed = self.query_one(Feed)
        match event["kind"]:
            case "screenshot":
                self._frames.append(self.stored.folder / api.SCREENS / Path(event["path"]).name)
            case "phase_started":
                self._read_logs(is_growing=False)
                feed.add(f"── {event['phase']} ──", cells.DIM)
            case "command_started":
                feed.add(shlex.join(event["argv"]), "bold", cells.plain("$ ", cells.BUSY))
                log = self.stored.folder / "logs" / Path(event["log"]).name
                is_for_machines = event["argv"][0].startswith(
                    api.BUNDLE
                )  # its steps tell it better
                streams = () if is_for_machines else ((".stdout", ""), (".stderr", cells.WARN))
                self._tails = [(Tail(log.with_suffix(suffix)), style) for suffix, style in streams]
            case "step" if event["step"].get("llm_call_count"):
                self._hear_model(event["step"])
            case "observation" if event["observation"]["step_id"] in self._model_steps:
                result = event["observation"]
                style = cells.WARN if "extra" in result else ""
                feed.add(api.trajectory.words(result["content"]).rstrip(), style, Content("  "))
            case "intervention":
                feed.add(f"{event['action']}, by {event['by'] or 'the engine'}", cells.WARN)
            case "failure":
                feed.add(event["message"], cells.BAD)

    def _hear_model(self, step: api.Json) -> None:
        self._model_steps.add(step["step_id"])
        if said := step["message"].strip():
            self.query_one(Feed).add(said, f"italic {cells.DIM}")
        for call in step.get("tool_calls", ()):
            name = cells.plain(f"{call['function_name']:.30} ", cells.BUSY)
            self.query_one(Feed).add(api.trajectory.spelt_out(call["arguments"]), "bold", name)

    def _read_logs(self, *, is_growing: bool) -> None:
        for tail, style in self._tails:
            if news := tail.news(is_growing=is_growing):
                self.query_one(Feed).add(news, style, Content("  "))

    def _draw(self) -> None:
        count = len(self._frames)
        at = count - 1 if self._at is None else self._at
        if is_now := self._at is None and self._is_live:
            self._ask_the_machine()
        elif count:
            with suppress(OSError):
                self._show(self._frames[at].read_bytes())
        moment = duration(int(self._frames[at].stem) / 1000) if count else ""
        title = cells.plain("● live ", cells.BAD) if is_now else cells.plain(f"{moment} ", "bold")
        track = cells.bar((at + 1) / count if count else 1, max(self.size.width - 30, 10))
        self.query_one(Timeline).update(
            Content.assemble(title, track, (f" {at + 1}/{count}", cells.DIM)), layout=False
        )

    def _show(self, png: bytes) -> None:
        if png != self._shown:
            self._shown = png
            self.query_one(Picture).show(decode(png))

    @work(thread=True)
    def _ask_the_machine(self) -> None:
        if self._is_asking:
            return
        self._is_asking = True
        with suppress(api.AleError, OSError):  # between stages, the last picture stays
            png = api.screen(self.stored.folder.parent, self.stored.id)
            self.app.call_from_thread(lambda: self._show(png) if self._at is None else None)
        self._is_asking = False
