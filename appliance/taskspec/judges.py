"""Graders that ask a model to judge. No model can be reached while grading."""

import re

from appliance import limits
from appliance.taskspec.tree import Tree

_CALL = re.compile(rb"""^[^#\n]*?\bjudge\(\s*(?:kind\s*=\s*)?["'](?:llm|agent)["']""", re.MULTILINE)


def judges_in(files: Tree, stage: str) -> dict[str, str]:
    """As a task's `needs`, by file and line."""
    found = {}
    for name, entry in files.under(stage).items():
        if name.endswith(".py") and entry.is_file and entry.status.st_size <= limits.DOCUMENT_BYTES:
            source = entry.source.read_bytes()
            if b"judge(" in source and (call := _CALL.search(source)):
                line = source.count(b"\n", 0, call.start()) + 1
                found[f"{stage}/{name}:{line}"] = "a model to judge"
    return found
