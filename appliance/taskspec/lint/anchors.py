"""The robotics benchmark's rules on a task's anchor."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from appliance.errors import Finding, InvalidFileError
from appliance.taskspec import anchor
from appliance.taskspec.forms.ale.folder import AleFolder
from appliance.taskspec.lint.text import Rule

_CONFIG = "tests/grader_config.json"
_DEFAULT_CAP = 1.5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BORROWED = {"paper", "reported", "published"}
_HARDWARE_WORDS = {"time", "runtime", "walltime", "wallclock", "latency", "fps", "throughput"}
_HARDWARE_WORDS |= {"ms", "msec", "millis", "milliseconds", "frequency", "freq"}
_HARDWARE_WORDS |= {"hz", "khz", "mhz", "ghz"}


def the_anchor_is_measured_and_usable(task: AleFolder) -> Iterator[Finding]:
    if anchor.FILE not in task.files:
        yield Finding(task.path / anchor.FILE, 1, "a robotics task needs this file")
        return
    try:
        fields = anchor.read_object(task.files, anchor.FILE)
    except InvalidFileError as error:
        yield from error.findings
        return
    path, text = task.files[anchor.FILE].source, task.text(anchor.FILE)

    def line_of(key: str) -> int:
        return text.count("\n", 0, max(text.find(f'"{key}"'), 0)) + 1

    for key, problem in _problems(fields, _cap(task)):
        yield Finding(path, line_of(key), f"{key}: {problem}")
    if fields.get("value") is None:
        advice = "value: null, so every reward is 0; `ale validate` measures it"
        yield Finding(path, line_of("value"), advice, "warning")


def _problems(fields: dict[str, Any], cap: float) -> Iterator[tuple[str, str]]:
    metric, source = fields.get("metric"), fields.get("source")
    if not _is_written(metric):
        yield "metric", "name the metric that the grader reports"
    elif words := _HARDWARE_WORDS & _words(str(metric)):
        yield "metric", f"{min(words)!r} suggests a figure that depends on the hardware"
    if fields.get("direction", "higher") not in ("higher", "lower"):
        yield "direction", 'must be "higher" or "lower"'
    if fields.get("value") is not None and not _is_positive(fields["value"]):
        yield "value", "must be a positive number, or null until it is measured"
    if not (_is_positive(fields.get("full_at")) and fields["full_at"] <= cap):
        yield "full_at", f"must be a ratio above 0 and at most the cap, {cap:g}"
    if not _is_written(source):
        yield "source", "say how the value was measured"
    elif (words := _words(str(source))) & _BORROWED and not words & {"not", "never"}:
        yield "source", "an anchor is measured with this grader, not taken from elsewhere"


def _cap(task: AleFolder) -> float:
    with suppress(KeyError, InvalidFileError):
        if _is_positive(cap := anchor.read_object(task.files, _CONFIG)["scoring_cap"]):
            return float(cap)
    return _DEFAULT_CAP


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


def _is_written(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not value.startswith("TODO")


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


RULES: tuple[Rule[AleFolder], ...] = (the_anchor_is_measured_and_usable,)
