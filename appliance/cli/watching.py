"""`ale tui`, `ale status` and `ale steer`."""

import logging
import sys
import termios
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from appliance.cli import options
from appliance.cli.output import print_json, print_table, say
from appliance.errors import AleError


class Action(StrEnum):
    hold = "hold"
    release = "release"
    pause = "pause"
    resume = "resume"
    cancel = "cancel"
    retry = "retry"


def tui(
    runs_dir: options.RunsDir = options.RUNS,
    light: Annotated[bool, Option("--light", help="Start in the light theme.")] = False,
    stalled_after: Annotated[
        float, Option(min=1, metavar="SECONDS", help="Flag an episode that is quiet for this long.")
    ] = 300,
) -> None:
    """Watch and steer runs in a dashboard. Leaving it stops nothing."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise AleError("the dashboard needs a terminal; `ale status` prints what it shows")
    if 0 in termios.tcgetwinsize(1):  # a serial console has no size
        termios.tcsetwinsize(1, (24, 80))
    logging.getLogger("textual_image").setLevel(logging.ERROR)  # it warns of a plain terminal
    from tui.app import Dashboard

    Dashboard(runs_dir, stalled_after, light=light).run()


def status(
    run: Annotated[str | None, Argument(help="A run's name, to list its episodes.")] = None,
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """List the runs, or the episodes of one."""
    from appliance.runs.overview import Overview
    from appliance.text import brief, dollars, duration

    if run and Path(run).is_dir() and not (runs_dir / run).is_dir():
        runs_dir, run = Path(run).resolve().parent, Path(run).resolve().name
    overview = Overview(runs_dir)
    overview.refresh()
    if not run:
        runs = overview.runs()
        if as_json:
            print_json(list(map(asdict, runs)))
            return
        rows = [
            (
                r.name,
                r.state,
                f"{r.scored}/{r.planned}",
                str(r.running),
                str(r.unscored),
                _score(r.mean_reward),
                dollars(r.cost),
            )
            for r in runs
        ]
        print_table(
            ("RUN", "STATE", "SCORED", "RUNNING", "UNSCORED", "MEAN", "COST"),
            rows,
            f"no runs in {runs_dir}",
        )
        return
    if not (episodes := overview.episodes(run)):
        raise AleError(f"there is no run {run} in {runs_dir}")
    if as_json:
        print_json(
            [each._asdict() | {"live": each.live and each.live.model_dump()} for each in episodes]
        )
        return
    header = ("EPISODE", "AGENT", "STATE", "REWARD", "TIME", "TOKENS", "COST")
    cells = [
        (
            e.id or e.task,
            e.agent,
            e.state,
            _score(e.reward),
            duration(e.seconds),
            brief(e.tokens),
            dollars(e.cost),
        )
        for e in episodes
    ]
    print_table(header, cells, "")


def _score(reward: float | None) -> str:
    return "" if reward is None else f"{reward:.2f}"


def steer(
    action: Annotated[
        Action,
        Argument(
            case_sensitive=False,
            help="hold and release take a run, cancel either, and the rest an episode.",
        ),
    ],
    target: Annotated[Path, Argument(metavar="RUN|EPISODE", help="By its folder or its name.")],
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Hold a run's queue, or pause, resume, cancel or retry an episode."""
    from appliance.records.checks import locate_episode
    from appliance.runs import remote
    from appliance.runs.live import read_live

    run = next((each for each in (target, runs_dir / target) if read_live(each.resolve())), None)
    if action in (Action.hold, Action.release) or (run and action is Action.cancel):
        folder, episode = (run or target).resolve(), ""
    else:
        found = locate_episode(target, runs_dir).resolve()
        folder, episode = found.parent, found.name
    remote.steer(folder, action.value, episode)
    if as_json:
        print_json({"action": action, "run_id": folder.name, "episode_id": episode or None})
    else:
        say(f"{action}: {episode or folder.name}")
