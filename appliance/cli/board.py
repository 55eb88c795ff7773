"""`ale board`."""

import getpass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from appliance.cli import options
from appliance.cli.output import print_json, print_table, say
from appliance.text import one_line

if TYPE_CHECKING:
    from appliance.reports.bundles.board import Board, Submission

app = Typer(name="board", help="A leaderboard of your own, for bundles from `ale-export`.")

Folder = Annotated[
    Path | None, Option("--board", help="The board's folder, if not the state directory's.")
]


@app.command()
def challenge(
    task_set: Annotated[Path, Argument(help="The set that the submission is to be scored on.")],
    days: Annotated[float, Option(min=0, max=3650, help="How long it can be used.")] = 30,
    board: Folder = None,
    as_json: options.Json = True,
) -> None:
    """Print a challenge, good for one submission. It holds the board's public key."""
    from appliance.taskspec.sets import load_set

    print_json(_board(board).challenge(load_set(task_set), days))


@app.command()
def add(
    bundle: Path,
    task_set: options.TaskSet = None,
    board: Folder = None,
    as_json: options.Json = False,
) -> None:
    """Check a bundle, re-derive its scores, and list it."""
    from appliance.taskspec.sets import load_set

    chosen = load_set(task_set) if task_set else None
    _print([_board(board).add(bundle, chosen, options.trusted_keys(None))], as_json)


@app.command()
def attest(
    submission: Annotated[str, Argument(help="The start of its id.")],
    receipt: Annotated[Path, Argument(help="The receipt of your own rerun's export.")],
    board: Folder = None,
    as_json: options.Json = False,
) -> None:
    """Mark a validated submission as verified, having run it again yourself."""
    _print([_board(board).attest(submission, receipt, getpass.getuser())], as_json)


@app.command()
def show(board: Folder = None, as_json: options.Json = False) -> None:
    """Rank the submissions, each level of trust by itself."""
    _print(_board(board).submissions(), as_json)


def _board(folder: Path | None) -> "Board":
    from appliance.host.state import State
    from appliance.reports.bundles.board import Board

    return Board(folder or State.locate().board)


def _print(submissions: list["Submission"], as_json: bool) -> None:
    from appliance.reports.formats import decimal

    if as_json:
        print_json([each.model_dump(mode="json") | {"trust": each.trust} for each in submissions])
        return
    if not submissions:
        say("no submissions; `ale board challenge` invites one")
    for (title, _, trust), group in groupby(
        submissions, lambda s: (s.task_set, s.task_set_digest, s.trust)
    ):
        say(f"{title}: {trust}", "cyan")
        rows = [
            (
                each.id[:8],
                each.agent,
                decimal(each.score),
                f"{len(each.ratios)}/{each.tasks}",
                f"{sum(map(len, each.ratios.values()))} (+{each.not_trials} unscored)",
                (each.signed_by or "no")[:12],
                one_line("; ".join(each.conditions + each.doubts[:3])),
            )
            for each in group
        ]
        print_table(("ID", "AGENT", "SCORE", "TASKS", "TRIALS", "SIGNED", "NOTES"), rows, "")
