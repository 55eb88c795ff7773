"""A report as table cells, CSV and JSON."""

import csv
import io
from dataclasses import asdict

from appliance.records.dialogue import Json
from appliance.reports.estimates import Estimate
from appliance.reports.report import Report
from appliance.reports.standings import Row, Scores
from appliance.text import brief, dollars, duration, one_line

HEADER = ("AGENT", "PASS RATE", "SCORE", "RATIO", "PASS@K", "COST", "TIME", "TOKENS", "SCORED")
BREAKDOWN_HEADER = ("PASS RATE", "SCORE", "RATIO", "TASKS RUN", "PASSED")
BEST_HEADER = ("TASK", "AGENT", "BEST", "BAR", "OF THE BAR")

_ESTIMATES = ("pass_rate", "score", "ratio")


def percent(estimate: Estimate) -> str:
    low, high = estimate.low, estimate.high
    interval = "" if low is None or high is None else f" [{100 * low:.0f}, {100 * high:.0f}]"
    return f"{estimate.value:.1%}{interval}"


def decimal(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" [{estimate.low:.2f}, {estimate.high:.2f}]"
    return f"{estimate.value:.3f}{interval}"


def cells(row: Row) -> tuple[str, ...]:
    """Under HEADER."""
    k = row.common_k
    return (
        row.agent,
        *breakdown_cells(row.scores)[:3],
        f"{row.pass_at[k]:.0%} @{k}" if row.pass_at else "",
        dollars(row.cost_usd),
        "" if row.agent_sec is None else duration(row.agent_sec),
        brief(row.tokens),
        f"{row.scored:,}/{row.scored + sum(row.unscored.values()):,}",
    )


def breakdown_cells(scores: Scores) -> tuple[str, ...]:
    counts = (f"{count}/{scores.tasks}" for count in (scores.tasks_run, scores.tasks_passed))
    return percent(scores.pass_rate), percent(scores.score), decimal(scores.ratio), *counts


def best_cells(rows: list[Row]) -> list[tuple[str, ...]]:
    """Under BEST_HEADER."""
    return sorted(
        (task, row.agent, f"{best.value:.1f}", f"{best.bar:g}", f"{best.value / best.bar:.0%}")
        for row in rows
        for task, best in row.best.items()
    )


def as_json(report: Report) -> Json:
    return {
        "format": 1,
        "rows": [_row(row) for row in report.rows],
        "exceptions": [
            {
                "run": r.run,
                "episode": r.id,
                "status": r.status,
                "reward": r.reward,
                "flags": r.flags.split(),
            }
            for r in report.exceptions
        ],
        "superseded": report.superseded,
        "outside_the_set": report.outside_the_set,
        "missing": report.missing,
        "unsigned": report.unsigned,
        "rejected": list(map(asdict, report.rejected)),
    }


def _row(row: Row) -> Json:
    by = {label: {name: _scores(s) for name, s in named.items()} for label, named in row.by.items()}
    return (
        {name: v for name, v in vars(row).items() if name != "scores"}
        | _scores(row.scores)
        | {"by": by, "best": {task: vars(best) for task, best in row.best.items()}}
    )


def _scores(scores: Scores) -> Json:
    return vars(scores) | {name: getattr(scores, name)._asdict() for name in _ESTIMATES}


def as_csv(report: Report) -> str:
    """A line for each row, and then one for each of its platforms, stages, domains and tasks."""
    of_agent = ("task_set", "harness", "model", "effort", "conditions")
    of_whole = ("scored", "flagged", "cost_usd", "tokens", "agent_sec")
    figures = [f"{name}{end}" for name in _ESTIMATES for end in ("", "_low", "_high")]
    ks = sorted({k for row in report.rows for k in row.pass_at})
    lines: list[list[object]] = [
        [
            *of_agent,
            "by",
            "name",
            "tasks",
            "tasks_run",
            *figures,
            *of_whole,
            "unscored",
            *(f"pass_at_{k}" for k in ks),
            "notes",
        ]
    ]
    for row in report.rows:
        agent = [getattr(row, name) for name in of_agent]
        whole = [
            *(getattr(row, name) for name in of_whole),
            sum(row.unscored.values()),
            *map(row.pass_at.get, ks),
            "; ".join(row.notes),
        ]
        lines.append([*agent, "all", "", *_flat(row.scores), *whole])
        for label, named in row.by.items():
            lines += [
                [*agent, label, name, *_flat(s), *[None] * len(whole)] for name, s in named.items()
            ]
    out = io.StringIO()
    csv.writer(out).writerows(map(_as_text, line) for line in lines)
    return out.getvalue()


def _flat(scores: Scores) -> list[float | None]:
    return [scores.tasks, scores.tasks_run, *scores.pass_rate, *scores.score, *scores.ratio]


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(cell, str):
        return (
            f"'{one_line(cell)}"
            if cell.lstrip().startswith(("=", "+", "-", "@"))
            else one_line(cell)
        )
    return round(cell, 6) if isinstance(cell, float) else cell
