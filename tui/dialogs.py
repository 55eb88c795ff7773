"""A question, the help, and the forms."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Button, Checkbox, Input, Label, Static

from appliance import api
from appliance.text import inert
from tui import cells

KEYS = {
    "Move": {
        "1 2 3, tab": "runs, episodes, leaderboard; in an episode, 1 to 7",
        "↑ ↓ j k": "also page up, page down, home and end",
        "enter, esc": "open, and go back",
        "/  f": "search, and filter the episodes",
        "s  S": "sort by the next column, and reverse",
        "← →  v": "the screen's timeline; the screen or the commands",
    },
    "Steer": {
        "n  e": "start a run, and export one",
        "h": "hold a run's queue, or release it",
        "p": "pause an episode and its clocks, or resume it",
        "c": "cancel an episode, or a whole run",
        "r": "retry an unscored episode, or resume a run",
        "g  x": "regrade, and open a shell",
    },
    "And": {"a  ctrl+p  t": "audits; all commands; light or dark", "q": "leave; the runs go on"},
}


class Confirm(ModalScreen[bool]):
    BINDINGS = [Binding("y", "dismiss(True)", "yes"), Binding("n,escape", "dismiss(False)", "no")]

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__()
        self._text = Content("\n\n").join([cells.plain(question, "bold"), cells.plain(consequence)])

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog warning", can_focus=False):
            yield Static(self._text)
            with Horizontal(classes="buttons"):
                yield Button("No (n)", compact=True, action="screen.dismiss(False)")
                yield Button("Yes (y)", "error", compact=True, action="screen.dismiss(True)")


class Help(ModalScreen[None]):
    BINDINGS = [Binding("escape,question_mark,q", "dismiss", "close")]

    def compose(self) -> ComposeResult:
        lines = []
        for heading, keys in KEYS.items():
            lines.append(cells.plain(heading, "bold"))
            lines += [
                Content.assemble((f"  {key:<14}", "$text-accent"), does)
                for key, does in keys.items()
            ]
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "esc closes"
            yield Static(Content("\n").join(lines))


class _Form(ModalScreen[str | None]):
    """Its fields are the command line's options. If the command fails, it says why."""

    BINDINGS = [
        Binding("escape", "dismiss", "cancel"),
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]
    _is_busy = False

    def field(
        self,
        title: str,
        option: str,
        hint: str = "",
        value: str = "",
        choices: list[str] | None = None,
    ) -> Horizontal:
        suggester = SuggestFromList(choices) if choices else None
        entry = Input(value, hint, id=option, compact=True, suggester=suggester)
        return Horizontal(Label(title), entry, classes="field")

    def value(self, option: str) -> str:
        return self.query_one(f"#{option}", Input).value.strip()

    def options(self, *lists: str) -> Iterator[str]:
        """Those named in `lists` may hold several values."""
        for entry in self.query(Input).exclude("#targets"):
            values = entry.value.split(",") if entry.id in lists else [entry.value]
            yield from (f"--{entry.id}={value.strip()}" for value in values if value.strip())
        yield from (f"--{box.id}" for box in self.query(Checkbox) if box.value)

    def attempt(self, doing: str, call: Callable[[], str], *, closes: bool = True) -> None:
        async def run() -> None:
            note = self.query_one(".note", Static)
            note.update(cells.plain(doing, cells.DIM))
            try:
                said = await asyncio.to_thread(call)
            except api.AleError as error:
                note.update(Content.styled(inert(str(error)), cells.BAD))
            else:
                note.update(Content.styled(inert(said), cells.GOOD))
                if closes:
                    self.dismiss(said)
            self._is_busy = False

        if not self._is_busy:
            self._is_busy = True
            self.run_worker(run())


class NewRun(_Form):
    def __init__(self, runs_dir: Path) -> None:
        super().__init__()
        self._runs_dir = runs_dir

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False) as dialog:
            dialog.border_title, dialog.border_subtitle = (
                "New run",
                "commas between several · enter starts · esc cancels",
            )
            yield self.field("Tasks", "targets", "folders, a task set or an experiment")
            yield self.field(
                "Agent", "agent", "claude-code, builtin, oracle…", choices=api.harness_names()
            )
            yield self.field("Model", "model", "claude-sonnet-5")
            yield self.field("Effort", "effort", "the model's own default")
            yield self.field("Server", "base-url", "the model's maker's")
            yield self.field("Key variable", "api-key-env", "the maker's usual one")
            yield self.field("Episodes", "episodes", "1, of each task and agent")
            yield self.field("Budget, $", "budget", "none")
            yield self.field("Name", "run-id", "a random one")
            yield Checkbox("Allow a model without KVM", id="allow-emulation", compact=True)
            yield Checkbox("Use stand-ins for base images", id="stand-ins", compact=True)
            yield Static(classes="note")
            with Horizontal(classes="buttons"):
                yield Button("Show the plan", compact=True, action="screen.plan")
                yield Button("Start", "primary", compact=True, action="screen.start")

    def _arguments(self) -> list[str]:
        targets = filter(None, map(str.strip, self.value("targets").split(",")))
        return [
            *self.options("agent", "model", "effort"),
            "--",
            *(str(Path(t).expanduser()) for t in targets),
        ]

    def action_plan(self) -> None:
        self.attempt(
            "Planning…", partial(api.plan, self._runs_dir, self._arguments()), closes=False
        )

    def action_start(self) -> None:
        self.attempt(
            "Checking, and starting…", partial(api.start, self._runs_dir, self._arguments())
        )

    def on_input_submitted(self) -> None:
        self.action_start()


class Export(_Form):
    def __init__(self, run: Path) -> None:
        super().__init__()
        self._run = run

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False) as dialog:
            dialog.border_title, dialog.border_subtitle = (
                cells.plain(f"Export {self._run.name}"),
                "enter exports · esc cancels",
            )
            yield self.field("Challenge", "challenge-file", "the leaderboard's file")
            yield self.field("Public key", "public-key", "the challenge's")
            yield self.field(
                "Write to", "out", value=f"{self._run.name}.ale-engine-run.tar.zst.age"
            )
            for name in ("harness", "model", "effort"):
                yield self.field(f"Only {name}", name, "if the run has several")
            yield Checkbox("Allow oracle, nop and scripts", id="allow-builtin", compact=True)
            yield Static(classes="note")
            with Horizontal(classes="buttons"):
                yield Button("Export", "primary", compact=True, action="screen.export")

    def action_export(self) -> None:
        options = list(self.options())

        def export() -> str:
            receipt = api.export(self._run, options)
            return "\n".join([f"Wrote {receipt['output']}", *receipt["warnings"]])

        self.attempt("Verifying and packing…", export)

    def on_input_submitted(self) -> None:
        self.action_export()
