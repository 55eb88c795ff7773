"""The agent at work: its screen and that screen's past or, with no display, its commands."""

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
from tui.panes.base import Pane
from tui.panes.commands import Commands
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
        self._commands = Commands(stored.folder / "logs")
        self._frames: list[Path] = []
        self._at: int | None = None
        """The frame that is shown, if it is not the latest."""
        self._shown = b""
        self._has_screen = self._wants_commands = self._is_asking = self._is_live = False

    def compose(self) -> ComposeResult:
        yield self._commands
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
            if event["kind"] == "screenshot":
                self._frames.append(self.stored.folder / api.SCREENS / Path(event["path"]).name)
            else:
                self._commands.hear(event)
        self._commands.read_logs(is_growing=self._is_live)
        if not self._has_screen and (self._frames or (row.live and row.live.has_screen)):
            self._has_screen = True
            self._arrange()
        if self.has_class("screen"):
            self._draw()

    def _arrange(self) -> None:
        self.set_class(not self._wants_commands, "screen")
        self.query_one(Feed if self._wants_commands else Timeline).focus()
        self.refresh_bindings()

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
