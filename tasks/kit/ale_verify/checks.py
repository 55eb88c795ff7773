"""Ready-made checks. Each returns a `CheckResult` that scores 1 or 0.

Missing or malformed agent output scores 0. A bad argument raises.
"""

from __future__ import annotations

import functools
import io
import json
import math
import os
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence

from .errors import ConfigurationError, EvidenceError
from .files import StrPath, open_regular, read_bytes
from .limits import scaled
from .values import CheckResult

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ParamSpec

    P = ParamSpec("P")

_MAX_SHOWN_CHARACTERS = 2000
_MAX_SHOWN_CONTAINERS = 100


def _check(judge: Callable[P, CheckResult]) -> Callable[P, CheckResult]:
    @functools.wraps(judge)
    def check(*args: P.args, **kwargs: P.kwargs) -> CheckResult:
        try:
            return judge(*args, **kwargs)
        except EvidenceError as problem:
            return _result(False, str(problem))

    return check


@_check
def file_exists(path: StrPath) -> CheckResult:
    with open_regular(path):
        return _result(True, "")


@_check
def file_missing(path: StrPath) -> CheckResult:
    return _result(not os.path.lexists(path), f"{path} exists")


@_check
def text_equals(path: StrPath, expected: str) -> CheckResult:
    _require(isinstance(expected, str), "expected must be text")
    text, evidence = _read(path)
    return _result(text == expected, f"{path} holds other text", text, evidence)


@_check
def text_contains(path: StrPath, expected: str) -> CheckResult:
    _require(isinstance(expected, str), "expected must be text")
    text, evidence = _read(path)
    return _result(expected in text, f"{path} does not contain {expected!r}", text, evidence)


@_check
def text_regex(path: StrPath, pattern: str | re.Pattern[str], flags: int = 0) -> CheckResult:
    try:
        regex = re.compile(pattern, flags)
    except re.error as problem:
        raise ConfigurationError(f"bad pattern: {problem}") from None
    text, evidence = _read(path)
    found = regex.search(text) is not None
    return _result(found, f"{path} does not match {regex.pattern!r}", text, evidence)


@_check
def json_value(path: StrPath, json_path: str, expected: object) -> CheckResult:
    keys = json_path.split(".") if json_path else []
    text, evidence = _read(path)
    value = _parse_json(text, path)
    for key in keys:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            raise EvidenceError(f"{path} has nothing at {json_path}")
    return _result(_same(value, expected), f"{json_path} is not {expected!r}", value, evidence)


@_check
def csv_value(path: StrPath, row: int, column: int, expected: str) -> CheckResult:
    import csv
    import itertools

    _require(row >= 0 and column >= 0, "rows and columns count from 0")
    _require(isinstance(expected, str), "expected must be text")
    text, evidence = _read(path)
    rows = csv.reader(io.StringIO(text, newline=""))
    try:
        cell = next(itertools.islice(rows, row, None), [])[column]
    except (csv.Error, IndexError):
        raise EvidenceError(f"{path} has no cell at row {row}, column {column}") from None
    return _result(cell == expected, f"the cell is not {expected!r}", cell, evidence)


@_check
def sqlite_value(
    path: StrPath,
    query: str,
    expected: object,
    parameters: Sequence[object] | Mapping[str, object] = (),
) -> CheckResult:
    from .database import first_value

    value = first_value(path, query, parameters)
    return _result(value == expected, f"the query does not give {expected!r}", value)


@_check
def numeric(
    actual: Any, expected: float, abs_tolerance: float = 0.0, rel_tolerance: float = 0.0
) -> CheckResult:
    _require(math.isfinite(expected), "expected must be finite")
    _require(abs_tolerance >= 0 and rel_tolerance >= 0, "a tolerance cannot be negative")
    try:
        is_close = not isinstance(actual, bool) and math.isclose(
            actual, expected, abs_tol=abs_tolerance, rel_tol=rel_tolerance
        )
    except (TypeError, OverflowError):
        is_close = False
    return _result(is_close, f"not a number close to {expected}", actual)


@_check
def command(
    argv: Sequence[StrPath],
    cwd: StrPath | None = None,
    timeout_seconds: float = 30,
    exit_code: int = 0,
    stdout: str | re.Pattern[str] | None = None,
    stderr: str | re.Pattern[str] | None = None,
) -> CheckResult:
    from .programs import run

    _require(bool(argv) and not isinstance(argv, str), "argv must be a list of arguments")
    status, output, errors = run(argv, cwd, scaled(timeout_seconds))
    matches = {
        "exit code": status == exit_code,
        "stdout": _matches(output, stdout),
        "stderr": _matches(errors, stderr),
    }
    wrong = " and ".join(name for name, is_right in matches.items() if not is_right)
    seen = {"exit_code": status, "stdout": _shown(output), "stderr": _shown(errors)}
    return CheckResult(not wrong, wrong and f"wrong {wrong}", seen)


@_check
def http(
    url: str, status: int = 200, contains: str | None = None, timeout_seconds: float = 10
) -> CheckResult:
    from .web import fetch

    answered, body = fetch(url, scaled(timeout_seconds))
    if answered != status:
        return _result(False, f"{url} answered {answered}, not {status}", body)
    return _result((contains or "") in body, f"{url} does not contain {contains!r}", body)


@_check
def trajectory_tool_used(name: str) -> CheckResult:
    calls = _count_calls(name)
    return _result(calls > 0, f"the agent never used {name}", calls)


@_check
def trajectory_tool_not_used(name: str) -> CheckResult:
    calls = _count_calls(name)
    return _result(calls == 0, f"the agent used {name}", calls)


@_check
def trajectory_turn_count(minimum: int | None = None, maximum: int | None = None) -> CheckResult:
    least, most = minimum or 0, math.inf if maximum is None else maximum
    _require(0 <= least <= most, "need 0 <= minimum <= maximum")
    turns = len(_agent_steps())
    return _result(least <= turns <= most, f"the agent took {turns} turns", turns)


def _count_calls(name: str) -> int:
    calls = (call for step in _agent_steps() for call in _objects(step.get("tool_calls") or []))
    return sum(call.get("function_name") == name for call in calls)


def _agent_steps() -> list[dict[str, object]]:
    if not (path := os.environ.get("ALE_TRAJECTORY_PATH")):
        raise EvidenceError("the agent left no trajectory")
    document = _parse_json(_read(path)[0], path)
    steps = _objects(document.get("steps") if isinstance(document, dict) else None)
    return [step for step in steps if step.get("source") == "agent"]


def _objects(value: object) -> list[dict[str, object]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise EvidenceError("the trajectory is malformed")
    return value


def _read(path: StrPath) -> tuple[str, list[dict[str, object]]]:
    """A file's text, and the evidence of what was read."""
    from hashlib import sha256

    data = read_bytes(path)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise EvidenceError(f"{path} is not UTF-8 text") from None
    identity = {"sha256": sha256(data).hexdigest(), "size_bytes": len(data)}
    return text, [{"kind": "file", "location": os.fspath(path), **identity}]


def _parse_json(text: str, path: StrPath) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise EvidenceError(f"{path} is not JSON") from None


def _same(actual: object, expected: object) -> bool:
    """Equality as JSON has it, in which `true` is not `1`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            _same(actual[key], expected[key]) for key in expected
        )
    if isinstance(actual, list) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(_same, actual, expected))
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)


def _matches(text: str, wanted: str | re.Pattern[str] | None) -> bool:
    if isinstance(wanted, re.Pattern):
        return wanted.search(text) is not None
    return wanted is None or text == wanted


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigurationError(message)


def _result(
    passed: bool,
    complaint: str,
    value: object = None,
    evidence: Sequence[dict[str, object]] = (),
) -> CheckResult:
    return CheckResult(passed, "" if passed else _shown(complaint), _shown(value), evidence)


def _shown(value: object) -> object:
    """The value, or a short description if it would make `write` fail or the record huge."""
    if isinstance(value, str):
        return value[:_MAX_SHOWN_CHARACTERS]
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return "a huge integer" if isinstance(value, int) else reprlib.repr(value)
    containers = text.count("[") + text.count("{")
    if len(text) > _MAX_SHOWN_CHARACTERS or containers > _MAX_SHOWN_CONTAINERS:
        return text[:_MAX_SHOWN_CHARACTERS]
    return value
