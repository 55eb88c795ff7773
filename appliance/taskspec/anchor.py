"""A robotics task's anchor. Only lint and validation read it; the score is the grader's."""

import json
from dataclasses import dataclass
from typing import Any

from appliance.documents import read_text
from appliance.errors import Finding, InvalidFileError
from appliance.taskspec.tree import Tree

FILE = "tests/anchor.json"
_IN_YAML_FORM = "verify/anchor.json"


@dataclass(frozen=True)
class Anchor:
    metric: str
    value: float | None


def read_object(files: Tree, name: str) -> dict[str, Any]:
    path = files[name].source
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise InvalidFileError([Finding(path, line, f"not valid JSON: {error}")]) from None
    if not isinstance(document, dict):
        raise InvalidFileError([Finding(path, 1, "must hold a JSON object")])
    return document


def read_fields(files: Tree) -> dict[str, Any]:
    return read_object(files, _IN_YAML_FORM if _IN_YAML_FORM in files else FILE)


def read_anchor(files: Tree) -> Anchor | None:
    """None if the task has no usable anchor file."""
    try:
        fields = read_fields(files)
    except (KeyError, InvalidFileError):
        return None
    metric, value = fields.get("metric"), fields.get("value")
    is_usable = isinstance(metric, str) and isinstance(value, int | float | None)
    return Anchor(str(metric), value) if is_usable else None
