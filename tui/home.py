"""The first screen: runs, episodes and the leaderboard."""

from typing import TYPE_CHECKING, Any

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Footer, Input, Static

from appliance import api
from appliance.api import EpisodeRow, Row, RunRow
from appliance.text import one_line
from tui import cells, columns
from tui.episode import EpisodeScreen
from tui.subject import Subject
from tui.table import Table

if TYPE_CHECKING:
    from tui.app import Dashboard

_VIEWS = ("runs", "episodes", "leaderboard")
_FILTERS = ("all", "live", "unscored", "flagged", "passed", "not passed")


def _passes(row: EpisodeRow, name: str) -> bool:
    match name:
        case "live":
            return bool(row.live)
        case "unscored":
            return bool(row.id) and not row.live and row.reward is None
        case "flagged":
            return bool(row.flags)
    return row.reward is not None and (row.reward >= 1) == (name == "passed")


class Home(Screen[None]):
    app: "Dashboard"

    BINDINGS = [
        *(
            Binding(str(n), f"view('{view}')", view.title(), show=False)
            for n, view in enumerate(_VIEWS, 1)
        ),
        Binding("tab", "turn(1)", show=False),
        Binding("shift+tab", "turn(-1)", show=False),
        Binding("slash", "search", "search"),
        Binding("f", "filter", "filter"),
        Binding("escape", "back", show=False),
    ]

    def __init__(self, overview: api.Overview, stalled_after: float) -> None:
        super().__init__()
        self.view = "runs"
        self.run: str | None = None
        """The one that the episodes and the leaderboard are narrowed to."""
        self._overview = overview
        self._filter = "all"
        self._words: list[str] = []
        self._stored: tuple[object, list[EpisodeRow], list[EpisodeRow]] = None, [], []
        self._ranked: tuple[object, list[Row]] = None, []
        self.tables: dict[str, Table[Any]] = {
            "runs": Table(columns.RUNS, lambda run: run.name, "runs"),
            "episodes": Table(
                columns.episodes(stalled_after), lambda e: (e.run, e.id or id(e)), "episodes"
            ),
            "leaderboard": Table(
                columns.LEADERBOARD, lambda row: (row.task_set, row.agent), "leaderboard"
            ),
        }

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield Static(id="views")
            yield Static(id="load")
        yield ContentSwitcher(*self.tables.values(), initial=self.view, id="lists")
        yield Input(placeholder="words that a row must have", id="search", compact=True)
        yield Static(id="about")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.action_view(self.view)

    @property
    def table(self) -> Table[Any]:
        return self.tables[self.view]

    @property
    def subject(self) -> Subject:
        match row := self.table.current:
            case RunRow():
                return Subject.of(self._overview, row.name)
            case EpisodeRow():
                return Subject.of(self._overview, row.run, row)
        return Subject.of(self._overview, self.run)

    def action_view(self, view: str) -> None:
        self.view = self.query_one(ContentSwitcher).current = view
        self._end_search()
        self.table.focus()
        self.update()

    def action_turn(self, by: int) -> None:
        self.action_view(_VIEWS[(_VIEWS.index(self.view) + by) % len(_VIEWS)])

    def action_search(self) -> None:
        self.query_one(Input).add_class("open").focus()

    def action_filter(self) -> None:
        self._filter = _FILTERS[(_FILTERS.index(self._filter) + 1) % len(_FILTERS)]
        self.update()

    def action_back(self) -> None:
        if self.query_one(Input).has_class("open") or self._filter != "all":
            self._filter = "all"
            self.action_view(self.view)
        else:
            self.run = None
            self.action_view("runs")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.view == "episodes"

    def _end_search(self) -> None:
        self._words, self.query_one(Input).remove_class("open").value = [], ""

    def on_input_changed(self, event: Input.Changed) -> None:
        if (words := event.value.lower().split()) != self._words:
            self._words = words
            self.update()

    def on_input_submitted(self) -> None:
        self.table.focus()

    def on_table_chosen(self) -> None:
        match row := self.table.current:
            case RunRow():
                self.open_run(row.name)
            case EpisodeRow() if row.id:
                self.app.push_screen(EpisodeScreen(self._overview, row))

    def open_run(self, name: str) -> None:
        self.run = name
        self.tables["episodes"].show([])
        self.action_view("episodes")

    def on_table_moved(self) -> None:
        self.query_one("#about", Static).update(columns.about(self.table.current), layout=False)
        self.app.reconsider_actions()

    def update(self) -> None:
        """Show what the overview now holds."""
        rows: list[Any] = getattr(self, f"_{self.view}")()
        self.table.if_empty = self._why_empty()
        self.table.show(rows)
        self.on_table_moved()
        scope = [self.run] if self.run and self.view != "runs" else []
        scope += [self._filter] if self._filter != "all" and self.view == "episodes" else []
        lists = self.query_one(ContentSwitcher)
        lists.border_title = cells.plain(" / ".join([self.view, *scope]) + f" · {len(rows):,}")
        lists.border_subtitle = (
            "from the index; `ale report` verifies" if self.view == "leaderboard" else ""
        )
        names = [
            Content.styled(
                f" {n} {view} ", "bold reverse $primary" if view == self.view else cells.DIM
            )
            for n, view in enumerate(_VIEWS, 1)
        ]
        self.query_one("#views", Static).update(
            Content.assemble((" ale  ", "bold $text-accent"), *names), layout=False
        )

    def show_load(self, load: api.HostLoad) -> None:
        parts: list[Content | tuple[str, str] | str] = []
        for name, share in (("cpu", load.cpu), ("mem", load.memory)):
            meter = cells.bar(share, 8, cells.BAD if share > 0.9 else cells.GOOD).pad_right(1)
            parts += [
                (f"{name} ", cells.DIM),
                meter if self.size.width >= 100 else "",
                f"{share:4.0%}  ",
            ]
        parts += [f"{load.free_disk_bytes >> 30} GB ", ("free ", cells.DIM)]
        self.query_one("#load", Static).update(Content.assemble(*parts), layout=False)

    def _why_empty(self) -> str:
        if self.app.is_loading:
            return "Reading the runs…"
        if self._words or (self._filter != "all" and self.view == "episodes"):
            return "Nothing matches. Esc shows all."
        what = "No scores" if self.view == "leaderboard" else f"No {self.view}"
        advice = "Press n to start a run, or try\nale run TASK --agent oracle --detach"
        return f"{what} in {one_line(str(self._overview.runs_dir))} yet.\n\n{advice}"

    def _matches(self, text: str) -> bool:
        return all(map(text.lower().__contains__, self._words))

    def _runs(self) -> list[RunRow]:
        return [
            run
            for run in self._overview.runs()
            if self._matches(f"{run.name} {run.state} {run.agents}")
        ]

    def _episodes(self) -> list[EpisodeRow]:
        """Only the running ones are worked out anew each time."""
        overview = self._overview
        running = overview.running(self.run)
        asked = (
            overview.version,
            self.run,
            self._filter,
            self._words,
            [each.id for each in running],
            list(overview.live),
        )
        if self._stored[0] != asked:
            self._stored = (
                asked,
                self._chosen(overview.finished(self.run)),
                self._chosen(overview.queued(self.run)),
            )
        return [*self._chosen(running), *self._stored[1], *self._stored[2]]

    def _chosen(self, rows: list[EpisodeRow]) -> list[EpisodeRow]:
        if self._filter != "all":
            rows = [row for row in rows if _passes(row, self._filter)]
        for word in self._words:
            rows = [row for row in rows if word in row.words]
        return rows

    def _leaderboard(self) -> list[Row]:
        if self._ranked[0] != (asked := (self._overview.version, self.run)):
            self._ranked = asked, self._ranked[1]
            self._rank(asked)
        return [
            row for row in self._ranked[1] if self._matches(f"{row.agent} {row.task_set or ''}")
        ]

    @work(thread=True)
    def _rank(self, asked: tuple[int, str | None]) -> None:
        rows = api.leaderboard(self._overview, asked[1])
        if self._ranked[0] == asked:
            self._ranked = asked, rows
            self.app.call_from_thread(self.update)
