"""The dashboard: it reads the runs' files, and asks their processes to act. It owns no run."""

import asyncio
import subprocess
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.notifications import SeverityLevel
from textual.screen import Screen

from appliance import api
from appliance.text import inert
from tui.audits import Audits
from tui.dialogs import Confirm, Export, Help, NewRun
from tui.episode import EpisodeScreen
from tui.home import Home
from tui.subject import Subject

_REFRESH_SEC = 1
_DARK, _LIGHT = "tokyo-night", "catppuccin-latte"
_ACTIONS = {
    "hold": ("h", "hold", "Start no more of this run's episodes"),
    "release": ("h", "release", "Let this run's queue go on"),
    "pause": ("p", "pause", "Stop this episode's machine and its clocks"),
    "resume": ("p", "resume", "Let this episode go on"),
    "cancel": ("c", "cancel", "End this with no score"),
    "retry": ("r", "retry", "Make another attempt at this episode"),
    "resume_run": ("r", "resume", "Run what this run has left"),
    "regrade": ("g", "regrade", "Grade this episode's snapshot again"),
    "export": ("e", "export", "Pack this run for a leaderboard"),
    "shell": ("x", "shell", "Open a terminal in this episode's machine"),
}


class Dashboard(App[None]):
    TITLE = "ale"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "wide")]
    CSS_PATH = "app.tcss"
    BINDINGS = [
        Binding("n", "new", "new"),
        *(Binding(key, action, name) for action, (key, name, _) in _ACTIONS.items()),
        Binding("a", "audits", show=False),
        Binding("t", "light", show=False),
        Binding("question_mark", "help", "help"),
        Binding("q", "quit", "quit"),
    ]

    def __init__(self, runs_dir: Path, stalled_after: float = 300, *, light: bool = False) -> None:
        super().__init__()
        self.theme = _LIGHT if light else _DARK
        self.stalled_after = stalled_after
        self.is_loading = True
        self.overview = api.Overview(runs_dir)
        self.home = Home(self.overview, stalled_after)
        self._offered: set[str] = set()

    def get_default_screen(self) -> Screen[None]:
        return self.home

    def on_mount(self) -> None:
        self._keep_current()

    @work
    async def _keep_current(self) -> None:
        """What the index holds is shown at once, and then checked against the folders."""
        await asyncio.to_thread(self.overview.refresh, trust_the_index=True)
        while True:
            self.home.show_load(api.host_load())
            self._update()
            if not self.is_loading:
                await asyncio.sleep(_REFRESH_SEC)
            await asyncio.to_thread(self.overview.refresh)
            self.is_loading = False

    def _update(self) -> None:
        if isinstance(self.screen, Home | EpisodeScreen) and self.screen.is_mounted:
            self.screen.update()

    @property
    def subject(self) -> Subject:
        screen = self.screen
        return screen.subject if isinstance(screen, Home | EpisodeScreen) else Subject()

    def reconsider_actions(self) -> None:
        if (offered := self.subject.actions) != self._offered:
            self._offered = offered
            self.screen.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in _ACTIONS:
            return action in self.subject.actions
        return action not in ("new", "audits") or self.screen is self.home

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        offered = screen.subject.actions if isinstance(screen, Home | EpisodeScreen) else set()
        for action, (_, name, does) in _ACTIONS.items():
            if action in offered:
                yield SystemCommand(name.title(), does, partial(self.run_action, action))
        if screen is self.home:
            yield SystemCommand("New run", "Start a run from a form", self.action_new)
            yield SystemCommand("Audits", "Read the reports of ale audit", self.action_audits)
            for view in self.home.tables:
                yield SystemCommand(
                    view.title(), f"Show the {view}", partial(self.home.action_view, view)
                )
        yield SystemCommand("Light or dark", "Switch the theme", self.action_light)
        yield SystemCommand("Help", "List the keys", self.action_help)
        yield SystemCommand("Quit", "Leave; the runs go on", self.action_quit)

    def action_light(self) -> None:
        self.theme = _LIGHT if self.current_theme.dark else _DARK

    def action_help(self) -> None:
        self.push_screen(Help())

    def action_audits(self) -> None:
        self.push_screen(Audits(self.overview.runs_dir))

    def action_new(self) -> None:
        self.push_screen(
            NewRun(self.overview.runs_dir), lambda name: self.home.open_run(name) if name else None
        )

    def action_export(self) -> None:
        self.push_screen(
            Export(self.subject.folder), lambda said: self._tell(said) if said else None
        )

    def action_hold(self) -> None:
        self._steer("hold", "Holding the queue; running episodes go on.", of_the_run=True)

    def action_release(self) -> None:
        self._steer("release", "The queue goes on.", of_the_run=True)

    def action_pause(self) -> None:
        self._steer("pause", "Paused. The RunLock records it.")

    def action_resume(self) -> None:
        self._steer("resume", "Resumed.")

    def action_retry(self) -> None:
        self._steer("retry", "Queued for another attempt.")

    def action_cancel(self) -> None:
        subject = self.subject
        lost = (
            "It ends with no score."
            if subject.episode
            else "Its running episodes end with no score."
        )
        question = Confirm(f"Cancel {subject.name}?", f"{lost} Resuming the run starts afresh.")
        self._if_confirmed(question, lambda: self._steer("cancel", "Cancelled.", subject=subject))

    def action_resume_run(self) -> None:
        subject = self.subject
        question = Confirm(
            f"Resume {subject.name}?", "It runs what has no score yet, which may cost money."
        )
        self._if_confirmed(
            question, lambda: self._do(lambda: api.resume(subject.folder), "Resumed.")
        )

    def action_regrade(self) -> None:
        subject = self.subject

        def regrade() -> str:
            return f"Regraded: reward {api.regrade(subject.folder)['rewards']['reward']:g}."

        question = Confirm(
            f"Regrade {subject.name}?", "The new grade counts in its place. Both records are kept."
        )
        self._if_confirmed(question, lambda: self._do(regrade))

    def action_shell(self) -> None:
        subject = self.subject
        if not (subject.episode and subject.episode.live):
            self._open_shell(api.shell_command(subject.folder, live=False))
            return
        question = Confirm(
            f"Enter {subject.name} while it runs?", "Its RunLock records that, and reports flag it."
        )
        self._if_confirmed(
            question, lambda: self._open_shell(api.shell_command(subject.folder, live=True))
        )

    def _open_shell(self, command: list[str]) -> None:
        with self.suspend():
            done = subprocess.run(command, stderr=subprocess.PIPE, text=True)
        if "ale: " in done.stderr:
            self._tell(done.stderr.rpartition("ale: ")[2], is_error=True)

    def _if_confirmed(self, question: Confirm, act: Callable[[], object]) -> None:
        def answered(is_sure: bool | None) -> None:
            if is_sure:
                self.call_later(act)

        self.push_screen(question, answered)

    def _steer(
        self,
        action: api.Action,
        done: str,
        *,
        of_the_run: bool = False,
        subject: Subject | None = None,
    ) -> None:
        subject = subject or self.subject
        episode = subject.episode.id if subject.episode and not of_the_run else ""
        run = subject.run or Path()
        self._do(lambda: api.steer(run, action, episode), done)

    def _do(self, call: Callable[[], object], done: str = "") -> None:
        """In the background. It then says `done`, or else what the call returned."""

        async def run() -> None:
            try:
                said = await asyncio.to_thread(call)
                self._tell(done or str(said))
            except (api.AleError, OSError) as error:
                self._tell(str(error), is_error=True)

        self.run_worker(run())

    def _tell(self, message: str, *, is_error: bool = False) -> None:
        severity: SeverityLevel = "error" if is_error else "information"
        self.notify(
            inert(message.strip()), severity=severity, timeout=10 if is_error else 3, markup=False
        )
