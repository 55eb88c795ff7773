"""Rules for every task."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from appliance import limits
from appliance.errors import Finding
from appliance.taskspec import folder
from appliance.taskspec.folder import TaskFolder
from appliance.taskspec.lint.text import Rule, search
from appliance.taskspec.platforms import PLATFORMS

_TOP_LEVEL = {folder.MANIFEST, folder.INSTRUCTION, "environment", "solution", "tests"}
_TOP_LEVEL |= {"README.md", "LICENSE"}
_DOWNLOAD = re.compile(
    r"\b((?:apt|apt-get|pip3?|npm|conda)\s+(?:-\S+\s+){0,8}install|git\s+clone"
    r"|(?:curl|wget)(?=\s.{0,500}https?://(?!localhost|127\.)))"
)
_CREDENTIAL = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSWORD|CREDENTIAL|AUTH", re.IGNORECASE)


def the_instruction_says_something(task: TaskFolder) -> Iterator[Finding]:
    entry = task.files.get(folder.INSTRUCTION)
    is_read = entry and all(problem.path != entry.source for problem in task.problems)
    if entry and is_read and not task.instruction.strip():
        yield Finding(entry.source, 1, "is empty, and it is all that the agent is told")


def nothing_strays_at_the_top(task: TaskFolder) -> Iterator[Finding]:
    for name, entry in task.files.items():
        if "/" not in name and name not in _TOP_LEVEL and not name.startswith("."):
            yield Finding(entry.source, 1, "no stage uses this; move or remove it", "warning")


def setup_downloads_nothing(task: TaskFolder) -> Iterator[Finding]:
    problem = "`{}` belongs in the Dockerfile: setup runs for every episode, with no network"
    return search(task, folder.SETUP, _DOWNLOAD, problem)


def scripts_have_unix_line_ends(task: TaskFolder) -> Iterator[Finding]:
    """The engine mends the three entry scripts. Any other file is staged byte for byte."""
    for name, entry in task.files.without(folder.SETUP, folder.SOLUTION, folder.TESTS).items():
        if name.endswith(".sh") and entry.is_file:
            with entry.open() as script:
                if script.readline(limits.KIB).endswith(b"\r\n"):
                    problem = "has Windows line ends, which bash cannot run; save it with LF"
                    yield Finding(entry.source, 1, problem, "warning")


def no_credential_is_written_out(task: TaskFolder) -> Iterator[Finding]:
    if not (task.toml and (manifest := task.manifest)):
        return
    tables = {
        "environment": manifest.environment,
        "solution": manifest.solution,
        "verifier": manifest.verifier,
        "verifier.environment": manifest.verifier.environment,
    }
    for table, keys in tables.items():
        for name, value in getattr(keys, "env", {}).items():
            if _CREDENTIAL.search(name) and value and not value.startswith("${"):
                problem = f'looks like a credential; write "${{{name}}}" and pass it with --env'
                yield task.toml.finding([*table.split("."), "env", name], problem)


def the_platform_is_not_a_typo(task: TaskFolder) -> Iterator[Finding]:
    """A misspelt platform would silently switch the robotics rules off."""
    close = difflib.get_close_matches(task.platform, PLATFORMS, n=1, cutoff=0.75)
    if task.toml and close and close != [task.platform]:
        finding = task.toml.finding(["metadata", "platform"], f"did you mean {close[0]}?")
        yield replace(finding, severity="warning")


RULES: tuple[Rule, ...] = (
    the_instruction_says_something,
    nothing_strays_at_the_top,
    setup_downloads_nothing,
    scripts_have_unix_line_ends,
    no_credential_is_written_out,
    the_platform_is_not_a_typo,
)
