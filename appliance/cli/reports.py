"""`ale report` and `ale-export`."""

from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from appliance.cli import options
from appliance.cli.output import ExitStatus, complain, finish, print_json, print_table, say
from appliance.errors import AleError
from appliance.text import counted, one_line

if TYPE_CHECKING:
    from appliance.reports.report import Report

_MOST_NAMED = 20


class Label(StrEnum):
    platform = "platform"
    stage = "stage"
    domain = "domain"
    mode = "mode"
    task = "task"


def report(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[RUN]...", help="Runs, or folders of them; by default, runs."),
    ] = None,
    by: Annotated[
        list[Label] | None,
        Option(case_sensitive=False, help="Also break the table down. Repeatable."),
    ] = None,
    task_set: options.TaskSet = None,
    key: options.Keys = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write CSV.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write one self-contained page.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rank agents by the episodes whose signatures hold."""
    from appliance.reports import formats
    from appliance.reports.report import make_report
    from appliance.taskspec.sets import load_set

    made = make_report(
        paths or [options.RUNS], options.trusted_keys(key), load_set(task_set) if task_set else None
    )
    if csv:
        csv.write_text(formats.as_csv(made), "utf-8", newline="")
    if html:
        from appliance.reports.page import render

        with html.open("w", encoding="utf-8") as file:
            file.writelines(render(made))
    if as_json:
        print_json(formats.as_json(made))
    else:
        _print_tables(made, by or [])
        _print_exceptions(made)
    finish(ExitStatus.FINDINGS if made.rejected else ExitStatus.OK)


def _print_tables(report: "Report", labels: list[Label]) -> None:
    from appliance.reports import formats

    for title, group in groupby(report.rows, lambda row: row.task_set):
        rows = list(group)
        if title:
            say(f"task set {title}", "cyan")
        print_table(formats.HEADER, map(formats.cells, rows), "")
        for row in rows:
            for note in row.notes:
                say(one_line(f"note: {row.agent}: {note}"), "yellow")
        for label in dict.fromkeys([Label.mode] * (Label.mode in rows[0].by) + labels):
            names = rows[0].by.get(label, {})
            cells = [
                (name, row.agent, *formats.breakdown_cells(row.by[label][name]))
                for name in names
                for row in rows
            ]
            say("")
            print_table(
                (label.upper(), "AGENT", *formats.BREAKDOWN_HEADER),
                cells,
                f"no task names a {label}",
            )
        if best := formats.best_cells(rows):
            say("")
            print_table(formats.BEST_HEADER, best, "")
        say("")
    say("Brackets hold 95% intervals. Cost, time and tokens are means for one episode.")


def _print_exceptions(report: "Report") -> None:
    exceptions = report.exceptions
    for record in exceptions[:_MOST_NAMED]:
        what = "unscored" if record.reward is None else "flagged"
        say(one_line(f"{what}  {record.run}/{record.id}  {record.status} {record.flags}"), "yellow")
    if len(exceptions) > _MOST_NAMED:
        say(
            f"and {len(exceptions) - _MOST_NAMED:,} more unscored or flagged; --json lists them",
            "yellow",
        )
    for each in report.rejected[:_MOST_NAMED]:
        say(one_line(f"FAILED  {each.folder}  {each.problem}"), "red")
    for remark in report.remarks():
        say(remark, "yellow")


def export(
    run: Annotated[Path, Argument(help="A run's folder.")],
    out: Annotated[Path, Option(help="The bundle to write: NAME.ale-engine-run.tar.zst.age.")],
    challenge_file: Annotated[Path | None, Option(help="The leaderboard's challenge.")] = None,
    public_key: Annotated[
        str | None,
        Option(help="The leaderboard's age key, or its file. By default, the challenge's."),
    ] = None,
    harness: Annotated[str | None, Option(help="Only this harness's episodes.")] = None,
    model: Annotated[str | None, Option(help="Only this model's.")] = None,
    effort: Annotated[str | None, Option(help="Only those at this effort.")] = None,
    task_set: options.TaskSet = None,
    allow_builtin: Annotated[
        bool, Option("--allow-builtin", help="Export oracle, nop or a script too.")
    ] = False,
    plaintext: Annotated[bool, Option("--plaintext", help="Do not encrypt.")] = False,
    as_json: options.Json = False,
) -> None:
    """Pack a run for a leaderboard, with a receipt and signatures beside it."""
    from appliance.reports.bundles import proof
    from appliance.reports.bundles.export import DamagedError, Order, export
    from appliance.taskspec.sets import load_set

    try:
        chosen = load_set(task_set) if task_set else None
        order = Order(
            run,
            out,
            public_key,
            challenge_file,
            harness,
            model,
            effort,
            chosen,
            allow_builtin,
            plaintext,
        )
        receipt = export(order, options.keyring())
    except AleError as error:
        complain(str(error))
        raise Exit(1 if isinstance(error, DamagedError) else 2) from None
    if as_json:
        print_json(receipt)
        return
    for warning in receipt["warnings"]:
        say(f"note: {warning}", "yellow")
    say(f"wrote {out}, with {counted(len(receipt['episodes']), 'episode')}")
    say(f"send {proof.beside(out).name} with it, and keep {out.name}.receipt.json")
