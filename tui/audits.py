"""The reports of `ale audit`, newest first."""

from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from appliance import api
from tui import cells

_STYLES = {"pass": "$text-success", "absent": "$text-warning", "fail": "$text-error"}


class Audits(Screen[None]):
    BINDINGS = [
        Binding("escape", "dismiss", "back"),
        Binding("left", "turn(-1)", "newer", priority=True),
        Binding("right", "turn(1)", "older", priority=True),
    ]

    def __init__(self, runs_dir: Path) -> None:
        super().__init__()
        self._folders = api.audits(runs_dir)
        self._at = 0

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self._page())
        yield Footer()

    def action_turn(self, by: int) -> None:
        if 0 <= self._at + by < len(self._folders):
            self._at += by
            self.query_one(Static).update(self._page())

    def _page(self) -> Content:
        if not self._folders:
            return cells.plain("There is no audit yet. Run `ale audit` to make one.")
        folder = self._folders[self._at]
        title = cells.plain(f"Audit {folder.name} ({self._at + 1} of {len(self._folders)})", "bold")
        try:
            *checks, verdict = api.audit_lines(folder)
        except api.AleError as error:
            checks, verdict = [], ("fail", str(error))
        rows = [verdict, ("", ""), *checks]
        lines = [cells.plain(line, _STYLES.get(outcome, cells.DIM)) for outcome, line in rows]
        return Content("\n").join([title, *lines])
