"""One episode, running or finished."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static, TabbedContent, TabPane

from appliance import api
from tui import cells
from tui.panes.base import Pane
from tui.panes.files import Artifacts, Logs
from tui.panes.live import Live
from tui.panes.network import Network
from tui.panes.record import RunLock, Verdict
from tui.panes.trajectory import Trajectory
from tui.subject import Subject

if TYPE_CHECKING:
    from tui.app import Dashboard

_PANES = (Live, Trajectory, Logs, Network, Artifacts, Verdict, RunLock)
_OUTCOMES = {"succeeded": ("✓", cells.GOOD), "cancelled": ("■", cells.DIM)}


class EpisodeScreen(Screen[None]):
    app: "Dashboard"

    BINDINGS = [
        Binding("escape", "app.pop_screen", "back"),
        *(Binding(str(n), f"pane({n})", show=False) for n in range(1, len(_PANES) + 1)),
    ]

    def __init__(self, overview: api.Overview, row: api.EpisodeRow) -> None:
        super().__init__()
        self.row = row
        self._overview = overview
        self._folder = overview.runs_dir / row.run / row.id
        self._events = api.TraceReader(self._folder / api.events.FILE)
        self._ended: dict[str, api.Json] = {}

    @property
    def subject(self) -> Subject:
        return Subject.of(self._overview, self.row.run, self.row)

    @property
    def pane(self) -> Pane:
        return self.query_one(f"#{self.query_one(TabbedContent).active}").query_one(Pane)

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        with TabbedContent():
            for number, kind in enumerate(_PANES, 1):
                with TabPane(f"{number} {kind.title or kind.__name__}", id=f"pane-{number}"):
                    yield kind(api.Stored(self._folder))
        yield Footer(compact=True, show_command_palette=False)

    def action_pane(self, number: int) -> None:
        self.set_focus(None)  # or the focus would pull the old pane back
        self.query_one(TabbedContent).active = f"pane-{number}"

    def on_tabbed_content_tab_activated(self) -> None:
        self.update()
        self.pane.take_focus()

    def update(self) -> None:
        if self.row.live:
            self.row = self._overview.episode(self.row.run, self.row.id) or self.row
        self._ended |= {e["phase"]: e for e in self._events.news() if e["kind"] == "phase_finished"}
        self.query_one("#heading", Static).update(self._heading(), layout=False)
        self.pane.catch_up(self.row)
        self.app.reconsider_actions()

    def _heading(self) -> Content:
        row, gap = self.row, Content("  ")
        facts = [cells.episode_state(row, self.app.stalled_after), cells.clock(row)]
        if row.tokens != 0:
            facts += [
                cells.tokens(row.tokens) + cells.plain(" tokens", cells.DIM),
                cells.cost(row.cost),
            ]
        if row.reward is not None:
            facts.append(cells.plain("reward ", cells.DIM) + cells.reward(row.reward))
        lines = (
            gap.join([cells.plain(row.task, "bold"), cells.plain(row.agent, cells.BUSY)]),
            gap.join([*filter(None, facts), cells.plain(f"{row.run}/{row.id}", cells.DIM)]),
            gap.join(map(self._phase, cells.PHASES)),
        )
        return Content("\n").join(lines)

    def _phase(self, name: str) -> Content:
        if ended := self._ended.get(name):
            mark, style = _OUTCOMES.get(ended["outcome"], ("✗", cells.BAD))
            took = f" {ended['duration_ms'] / 1000:.1f}s" if self.size.width >= 110 else ""
            return Content.assemble((f"{mark} {name}", style), (took, cells.DIM))
        is_now = self.row.live and self.row.live.phase == name
        return (
            cells.plain(f"▶ {name}", f"bold {cells.BUSY}")
            if is_now
            else cells.plain(f"· {name}", cells.DIM)
        )
