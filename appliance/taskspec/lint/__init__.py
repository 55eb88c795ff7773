"""Static checks of a task. A rule is a function, named for the claim that it checks."""

from collections.abc import Iterator

from appliance.errors import Finding
from appliance.taskspec.folder import TaskFolder
from appliance.taskspec.forms.ale.folder import AleFolder
from appliance.taskspec.forms.harbor.folder import HarborFolder
from appliance.taskspec.lint import ale, anchors, general, harbor, robotics


def lint(task: TaskFolder) -> list[Finding]:
    """Every finding at once: a broken manifest does not hide the others."""
    return sorted({*_by_rules(task), *task.problems})


def _by_rules(task: TaskFolder) -> Iterator[Finding]:
    yield from (finding for rule in general.RULES for finding in rule(task))
    if isinstance(task, AleFolder):
        rules = ale.RULES + (robotics.RULES + anchors.RULES if robotics.applies_to(task) else ())
        yield from (finding for rule in rules for finding in rule(task))
    elif isinstance(task, HarborFolder):
        yield from (finding for rule in harbor.RULES for finding in rule(task))
