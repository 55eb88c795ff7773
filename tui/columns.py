"""The columns of the three lists, and what is said about the row under the cursor."""

from textual.content import Content

from appliance import api
from appliance.api import EpisodeRow, Row, RunRow
from appliance.text import brief, duration
from tui import cells
from tui.cells import DIM, GOOD, WARN, plain
from tui.table import Column


def _known(amount: float | None) -> float:
    return -1 if amount is None else amount


def _progress(run: RunRow) -> Content:
    done, style = run.scored + run.unscored, cells.BUSY if run.running else GOOD
    return Content.assemble(
        cells.bar(done / (run.planned or 1), 8, style), f" {done}/{run.planned}"
    )


RUNS: list[Column[RunRow]] = [
    Column("RUN", 12, lambda r: plain(r.name, "bold"), lambda r: r.name, grows=1),
    Column("STATE", 9, lambda r: cells.state(r.state), lambda r: r.state),
    Column("PROGRESS", 20, _progress, lambda r: r.planned),
    Column(
        "LIVE",
        5,
        lambda r: plain(str(r.running or ""), cells.BUSY),
        lambda r: r.running,
        right=True,
    ),
    Column(
        "UNSCORED",
        9,
        lambda r: plain(str(r.unscored or ""), cells.BAD),
        lambda r: r.unscored,
        needs=100,
        right=True,
    ),
    Column(
        "MEAN",
        5,
        lambda r: cells.reward(r.mean_reward),
        lambda r: _known(r.mean_reward),
        right=True,
    ),
    Column(
        "TOKENS",
        7,
        lambda r: cells.tokens(r.tokens),
        lambda r: _known(r.tokens),
        needs=110,
        right=True,
    ),
    Column("COST", 9, lambda r: cells.cost(r.cost), lambda r: _known(r.cost), right=True),
    Column("AGENTS", 16, lambda r: plain(r.agents, DIM), lambda r: r.agents, grows=3, needs=125),
    Column("LAST", 8, lambda r: cells.age(r.changed), lambda r: -r.changed, needs=90, right=True),
]


def episodes(stalled_after: float) -> list[Column[EpisodeRow]]:
    def shade(row: EpisodeRow) -> str:
        return "" if row.id and not row.is_replaced else DIM

    return [
        Column(
            "TASK",
            12,
            lambda e: plain(cells.short_task(e.task), shade(e)),
            lambda e: e.task,
            grows=4,
        ),
        Column("AGENT", 10, lambda e: cells.agent(e.agent, shade(e)), lambda e: e.agent, grows=5),
        Column("RUN", 10, lambda e: plain(e.run, DIM), lambda e: e.run, grows=1, needs=150),
        Column("PHASE", 6, cells.phases, needs=100),
        Column("STATE", 14, lambda e: cells.episode_state(e, stalled_after), lambda e: e.state),
        Column("TIME", 10, cells.clock, lambda e: e.seconds, right=True),
        Column(
            "TOKENS",
            7,
            lambda e: cells.tokens(e.tokens),
            lambda e: _known(e.tokens),
            needs=110,
            right=True,
        ),
        Column("COST", 7, lambda e: cells.cost(e.cost), lambda e: _known(e.cost), right=True),
        Column(
            "REWARD", 7, lambda e: cells.reward(e.reward), lambda e: _known(e.reward), right=True
        ),
    ]


def _cell(row: Row, title: str, style: str = "") -> Content:
    value, bracket, interval = api.formats.cells(row)[api.formats.HEADER.index(title)].partition(
        " ["
    )
    return Content.assemble(plain(value, style), (bracket + interval, DIM))


LEADERBOARD: list[Column[Row]] = [
    Column(
        "AGENT",
        16,
        lambda r: plain("* " if r.notes or r.conditions else "  ", WARN) + cells.agent(r.agent),
        lambda r: r.agent,
        grows=3,
    ),
    Column(
        "SET",
        10,
        lambda r: plain(r.task_set or "", DIM),
        lambda r: r.task_set or "",
        grows=1,
        needs=150,
    ),
    Column("", 12, lambda r: cells.bar(r.scores.score.value, 12), needs=120),
    Column("SCORE", 16, lambda r: _cell(r, "SCORE", "bold"), lambda r: -r.scores.score.value),
    Column("PASS RATE", 16, lambda r: _cell(r, "PASS RATE"), lambda r: -r.scores.pass_rate.value),
    Column(
        "RATIO",
        6,
        lambda r: plain(f"{r.scores.ratio.value:.3f}"),
        lambda r: -r.scores.ratio.value,
        needs=100,
        right=True,
    ),
    Column("COST", 7, lambda r: cells.cost(r.cost_usd), lambda r: _known(r.cost_usd), right=True),
    Column(
        "TIME", 6, lambda r: _cell(r, "TIME"), lambda r: _known(r.agent_sec), needs=110, right=True
    ),
    Column("SCORED", 11, lambda r: _cell(r, "SCORED"), lambda r: -r.scored, needs=90, right=True),
]


def about(row: RunRow | EpisodeRow | Row | None) -> Content:
    """In two lines."""
    match row:
        case RunRow():
            waiting = f"waiting for {row.waiting_for}" if row.waiting_for else ""
            hint = "r resumes it" if row.state == "stopped" else waiting
            counts = f"{row.scored} scored, {row.unscored} unscored, {row.running} running"
            lines = plain(row.agents), Content.assemble((counts, DIM), "  ", (hint, WARN))
        case EpisodeRow():
            name = plain(f"{row.run}/{row.id}" if row.id else f"{row.task}, {row.state}", DIM)
            lines = name, plain(row.live.activity) if row.live else plain(row.flags, WARN)
        case Row():
            tries = "  ".join(f"pass@{k} {chance:.0%}" for k, chance in row.pass_at.items())
            means = f"{duration(row.agent_sec or 0)} and {brief(row.tokens)} tokens an episode"
            first = plain("  ".join(filter(None, (row.task_set, tries, means))), DIM)
            lines = first, plain("; ".join(filter(None, [row.conditions, *row.notes])), WARN)
        case _:
            return Content()
    return Content("\n").join(lines)
