"""A report as one HTML page that needs nothing else, and runs no script."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import jinja2

from appliance import __version__, limits, text
from appliance.records import trajectory
from appliance.records.dialogue import Json
from appliance.records.stored import SCREENS, Stored
from appliance.records.summary import Summary
from appliance.reports import formats
from appliance.reports.report import Report

MOST_LISTED = 2000
_DETAIL_BYTES = 40 * limits.MIB
_MOST_STEPS = 300
_MOST_PICTURES = 8
_LONGEST_TEXT = 2000
_PICTURE_TYPES = {".gif": "gif", ".jpeg": "jpeg", ".jpg": "jpeg", ".png": "png", ".webp": "webp"}


@dataclass
class _Detail:
    record: Summary
    withheld: str = ""
    facts: list[tuple[str, str]] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)
    steps_left_out: int = 0
    pictures: list[str] = field(default_factory=list)


def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(report: Report) -> Iterator[str]:
    tables = [(title, list(rows)) for title, rows in groupby(report.rows, lambda row: row.task_set)]
    return (
        templates()
        .get_template("page.html")
        .generate(
            report=report,
            tables=tables,
            details=_details(report),
            listed=min(len(report.records), MOST_LISTED),
            formats=formats,
            text=text,
            made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by ale-appliance {__version__}",
        )
    )


def _details(report: Report) -> Iterator[_Detail]:
    """Unscored and flagged episodes come first, so they are never the ones left out."""
    ordered = sorted(
        report.records, key=lambda r: (r.reward is not None and not r.flags, r.task, r.agent)
    )
    room = _DETAIL_BYTES
    for record in ordered[:MOST_LISTED]:
        if record.is_private:
            yield _Detail(record, "Its task set is private.")
        elif room <= 0:
            yield _Detail(record, "The page is full; report on fewer episodes to see this one.")
        else:
            yield (detail := _detail(record, Stored(report.folders[record.run, record.id])))
            room -= len(str(detail))


def _detail(record: Summary, stored: Stored) -> _Detail:
    ended, verdict = stored.document("result.json"), stored.document("verification.json")
    facts = [("cause", ended["failure"]["message"])] if ended["failure"] else []
    facts += [(flag["code"], flag["message"]) for flag in ended["flags"]]
    facts += [("grader", verdict["diagnostic"])] if verdict.get("diagnostic") else []
    facts += [(name, f"{value:g}") for name, value in list(ended["metrics"].items())[:30]]
    steps = stored.document(trajectory.FILE).get("steps", [])
    shown = (
        steps
        if len(steps) <= _MOST_STEPS
        else steps[: _MOST_STEPS // 2] + steps[-_MOST_STEPS // 2 :]
    )
    pictures = _spread(stored.files(SCREENS)) or _spread(stored.files("blobs"))
    pictures += _spread([f for f in stored.files("logs/verifier") if f.suffix in _PICTURE_TYPES])
    return _Detail(
        record,
        facts=[(name, _clipped(value)) for name, value in facts],
        steps=list(map(_step, shown)),
        steps_left_out=len(steps) - len(shown),
        pictures=[_data_url(file) for file in pictures if file.stat().st_size <= 4 * limits.MIB],
    )


def _step(step: Json) -> Json:
    calls = step.get("tool_calls", ())
    results = step.get("observation", {}).get("results", ())
    return {
        "id": step["step_id"],
        "source": step["source"],
        "reasoning": _clipped(step.get("reasoning_content", "")),
        "message": _clipped(trajectory.words(step["message"])),
        "calls": [
            (c["function_name"], _clipped(trajectory.spelt_out(c["arguments"]))) for c in calls
        ],
        "results": [_clipped(trajectory.words(result.get("content", ""))) for result in results],
    }


def _clipped(value: object) -> str:
    whole = str(value).strip()
    return whole if len(whole) <= _LONGEST_TEXT else f"{whole[:_LONGEST_TEXT]}…"


def _spread(files: list[Path]) -> list[Path]:
    """Evenly, from the first to the last."""
    if len(files) <= _MOST_PICTURES:
        return files
    return [files[n * (len(files) - 1) // (_MOST_PICTURES - 1)] for n in range(_MOST_PICTURES)]


def _data_url(file: Path) -> str:
    kind = _PICTURE_TYPES.get(file.suffix, "png")
    return f"data:image/{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
