"""Look for a task's tests and solution in the machine that its agent gets."""

import shlex
from collections.abc import Iterator

from appliance import digests, limits
from appliance.audit.findings import Check, Claim
from appliance.audit.rehearsal import Rehearsal
from appliance.errors import TaskError
from appliance.harnesses.agent import Agent
from appliance.harnesses.base import Harness, Session
from appliance.taskspec.model import Stage, Task
from appliance.vm.guest import Command

_LEAST_BYTES = 16
_SHORTEST_LINE, _LONGEST_LINE, _LINES_OF_A_FILE = 40, 400, 5
_SEARCH_SEC = 3600
_FIND = "find / -xdev -type f"
_NOT_THE_SYSTEM = (
    r"\( -path /usr/lib -o -path /usr/share -o -path /var/lib -o -name '*-packages' \)"
)


class _Searcher(Harness):
    """It searches as root, since a file's mode is not what is to keep it from the agent."""

    name = "audit"
    version = "search"
    dialects = ()
    is_reference = True  # so that its deadline allows for emulation

    def __init__(self, task: Task) -> None:
        self.found: dict[str, list[str]] = {}
        self._stages = {
            "tests": [step.grading.tests for step in task.steps],
            "solution": [step.solution for step in task.steps if step.solution],
        }

    async def act(self, session: Session) -> None:
        for part, stages in self._stages.items():
            if part not in self.found:  # a later step's machine has an earlier one's work
                self.found[part] = await _copies(session, stages) or await _quotes(session, stages)


async def search_image(rehearsal: Rehearsal, task: Task) -> list[Check]:
    (episode,) = await rehearsal.run(task, Agent(searcher := _Searcher(task)))
    checks = []
    for part in ("tests", "solution"):
        claim = Claim.that(f"{part}-in-image", f"the agent's machine has nothing of the {part}")
        found = searcher.found.get(part, [f"the search failed: {episode.result.failure}"])
        evidence = "; ".join(found) or "no copy of a file, and none of their longest lines"
        checks.append(claim.judged("task", not found, evidence))
    return checks


async def _copies(session: Session, stages: list[Stage]) -> list[str]:
    names, sizes = {}, set()
    for name, entry in (item for stage in stages for item in stage.files.items()):
        if entry.is_file and (size := entry.source.stat().st_size) >= _LEAST_BYTES:
            names[digests.hex_of(digests.of_file(entry.source))] = name
            sizes.add(size)
    same_size = " -o ".join(f"-size {size}c" for size in sizes) or "-false"
    listed = await _lines(session, rf"{_FIND} \( {same_size} \) -exec sha256sum {{}} +")
    pairs = (line.partition("  ") for line in listed)
    return [f"{path} is a copy of {names[digest]}" for digest, _, path in pairs if digest in names]


async def _quotes(session: Session, stages: list[Stage]) -> list[str]:
    if not (lines := [word for line in _telling_lines(stages) for word in ("-e", line)]):
        return []
    find = f"find / -xdev {_NOT_THE_SYSTEM} -prune -o -type f -size -1024k"
    found = await _lines(session, f"{find} -exec grep -lIF {shlex.join(lines)} {{}} +")
    return [f"{path} has one of their lines" for path in found]


def _telling_lines(stages: list[Stage]) -> Iterator[str]:
    files = [entry for stage in stages for entry in stage.files.values() if entry.is_file]
    for entry in files[:200]:
        with entry.open() as file:
            text = file.read(limits.MIB).decode(errors="replace")
        lines = {line.strip() for line in text.splitlines()}
        usable = (s for s in lines if _SHORTEST_LINE <= len(s) <= _LONGEST_LINE and s.isprintable())
        yield from sorted(usable, key=lambda line: (-len(line), line))[:_LINES_OF_A_FILE]


async def _lines(session: Session, script: str) -> list[str]:
    output = bytearray()
    script = f"hash find grep sha256sum || exit 2; {script} 2>/dev/null"
    command = Command(["bash"], _SEARCH_SEC, stdin=script.encode())
    ending = await session.machine.run(command, lambda _, data: output.extend(data[: limits.MIB]))
    if ending.timed_out or ending.code not in (0, 1):  # find gives 1 where grep matched nothing
        why = "it took too long" if ending.timed_out else output.decode(errors="replace")
        raise TaskError(f"its image could not be searched: {why[-limits.EXCERPT_BYTES :]}")
    return output.decode(errors="replace").splitlines()
