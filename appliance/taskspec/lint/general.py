"""Rules for every task."""

from collections.abc import Iterator

from appliance import limits
from appliance.errors import Finding
from appliance.taskspec.folder import INSTRUCTION, TaskFolder
from appliance.taskspec.lint.text import Rule


def the_instruction_says_something(task: TaskFolder) -> Iterator[Finding]:
    entry = task.files.get(INSTRUCTION)
    is_read = entry and all(problem.path != entry.source for problem in task.problems)
    has_steps = "steps" in task.files
    if entry and is_read and not has_steps and not task.text(INSTRUCTION).strip():
        yield Finding(entry.source, 1, "is empty, and it is all that the agent is told")


def scripts_have_unix_line_ends(task: TaskFolder) -> Iterator[Finding]:
    """The engine mends the entry scripts. Any other file is staged byte for byte."""
    for name, entry in task.files.items():
        if name.endswith(".sh") and entry.is_file and name not in task.scripts:
            with entry.open() as script:
                if script.readline(limits.KIB).endswith(b"\r\n"):
                    problem = "has Windows line ends, which bash cannot run; save it with LF"
                    yield Finding(entry.source, 1, problem, "warning")


RULES: tuple[Rule[TaskFolder], ...] = (the_instruction_says_something, scripts_have_unix_line_ends)
