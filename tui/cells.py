"""How each fact looks, wherever it is shown."""

import time
from typing import get_args

from textual.content import Content

from appliance import api
from appliance.text import brief, dollars, duration, one_line

GOOD, WARN, BAD, BUSY, DIM = (
    "$text-success",
    "$text-warning",
    "$text-error",
    "$text-primary",
    "$foreground 62%",
)
PHASES: tuple[str, ...] = get_args(api.Phase)

_STATES = {
    **dict.fromkeys(("completed", "done"), ("✓", GOOD)),
    **dict.fromkeys(("timeout", "budget_exceeded", "refused", "agent_error"), ("!", WARN)),
    **dict.fromkeys(("task_error", "env_error"), ("✗", BAD)),
    **dict.fromkeys(("cancelled", "stopped"), ("■", DIM)),
    **dict.fromkeys(("paused", "held"), ("‖", WARN)),
    **dict.fromkeys(("queued", "not run", "waiting"), ("·", DIM)),
}


def plain(text: str, style: str = "") -> Content:
    return Content.styled(one_line(text), style)


def state(name: str) -> Content:
    mark, style = _STATES.get(name, ("▶", BUSY))
    return plain(f"{mark} {name.removesuffix('_exceeded')}", style)


def episode_state(row: api.EpisodeRow, stalled_after: float) -> Content:
    if row.live and row.live.quiet_sec >= stalled_after:
        return plain(f"⚠ stalled {row.live.quiet_sec // 60:.0f}m", f"bold {BAD}")
    if row.is_replaced:
        return plain(f"↻ {row.state}", DIM)
    return Content.assemble(state(row.state), (" ⚑" * bool(row.flags), WARN))


def phases(row: api.EpisodeRow) -> Content:
    """A dot for each phase."""
    if not row.live:
        return Content()
    at = PHASES.index(row.live.phase or PHASES[0])
    return Content.assemble(("●" * at, GOOD), ("●", BUSY), ("○" * (len(PHASES) - at - 1), DIM))


def bar(share: float, width: int, style: str = BUSY) -> Content:
    filled = round(max(0, min(share, 1)) * width)
    return Content.assemble(("━" * filled, style), ("━" * (width - filled), "$foreground 15%"))


def clock(row: api.EpisodeRow) -> Content:
    """Of a running stage, against its deadline; otherwise of the whole episode."""
    if row.live and row.live.elapsed_sec is not None and (deadline := row.live.deadline_sec):
        style = WARN if row.live.elapsed_sec > 0.9 * deadline else ""
        most = duration(deadline).replace("m00s", "m").replace("h00m", "h")
        return Content.assemble((duration(row.live.elapsed_sec), style), (f"/{most}", DIM))
    return plain(duration(row.seconds) if row.id else "")


def reward(value: float | None) -> Content:
    if value is None:
        return Content()
    return plain(f"{value:.2f}", f"bold {GOOD}" if value >= 1 else WARN if value else BAD)


def tokens(number: int | None) -> Content:
    return plain("?", DIM) if number is None else plain(brief(number) if number else "")


def cost(amount: float | None) -> Content:
    return plain("unknown", DIM) if amount is None else plain(dollars(amount) if amount else "")


def age(moment: float) -> Content:
    seconds = time.time() - moment
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return plain(f"{seconds // size:.0f}{unit} ago" if moment else "", DIM)
    return plain("now", DIM)


def agent(name: str, style: str = "") -> Content:
    """The model first, as it is what a narrow column must keep."""
    harness, _, model = name.partition(" · ")
    return Content.assemble(
        plain(model or harness, style), plain(f"  {harness}" if model else "", DIM)
    )


def short_task(name: str) -> str:
    return name.rpartition("/")[2]


def label(text: str, width: int = 13) -> Content:
    return plain(text, DIM).truncate(width - 1, ellipsis=True, pad=True).pad_right(1)
