"""Search a task's files line by line."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from appliance import limits
from appliance.errors import Finding
from appliance.taskspec.folder import TaskFolder

Folder = TypeVar("Folder", bound=TaskFolder)
Rule = Callable[[Folder], Iterable[Finding]]

_CONTINUATION = re.compile(r"\\\s*$")


def search(
    task: TaskFolder, name: str, pattern: re.Pattern[str], problem: str
) -> Iterator[Finding]:
    """A finding for each statement that matches. `{}` in `problem` stands for the match."""
    entry = task.files.get(name)
    if not (entry and entry.is_file) or entry.status.st_size > limits.DOCUMENT_BYTES:
        return
    text = entry.source.read_text("utf-8-sig", errors="replace")
    for number, statement in _statements(text):
        if match := pattern.search(statement):
            yield Finding(entry.source, number, problem.format(match[match.lastindex or 0].strip()))


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines joined at a trailing backslash, without whole-line comments."""
    parts: list[str] = []
    first = 1
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        first = first if parts else number
        parts.append(joined := _CONTINUATION.sub(" ", line))
        if joined == line:
            yield first, "".join(parts)
            parts.clear()
