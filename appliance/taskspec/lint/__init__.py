"""Static checks of a task. A rule is a function, named for the claim that it checks."""

from pathlib import Path

from appliance.errors import Finding
from appliance.taskspec.folder import TaskFolder
from appliance.taskspec.lint import anchors, general, robotics


def lint(path: Path) -> list[Finding]:
    """Every finding at once: a broken manifest does not hide the others."""
    task = TaskFolder(path)
    rules = general.RULES + (robotics.RULES + anchors.RULES if robotics.applies_to(task) else ())
    findings = [finding for rule in rules for finding in rule(task)]
    return sorted({*findings, *task.problems})
