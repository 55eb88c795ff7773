"""Rules for Harbor's tasks. What Harbor itself would run is never an error."""

import re
from collections.abc import Iterator
from dataclasses import replace

from appliance.errors import Finding
from appliance.taskspec.forms.harbor.folder import COMPOSE, HarborFolder
from appliance.taskspec.lint.text import Rule

_HOST = re.compile(r"^[^#\n]*?\b(?:curl|wget)\s[^\n]*?https?://([\w-]+(?:\.[\w-]+)+)", re.MULTILINE)
_INSTALL = re.compile(r"^[^#\n]*?\b(?:(?:apt|apt-get|pip3?|npm)\s[^\n]{0,40}?install|uvx)\b", re.M)
_OTHER_SPELLINGS = ("docker-compose.yml", "compose.yaml", "compose.yml")


def every_key_is_harbors(task: HarborFolder) -> Iterator[Finding]:
    if task.document and task.manifest:
        for key in task.manifest.unknown():
            finding = task.document.finding(key, "not a key of Harbor's, so it has no effect")
            yield replace(finding, severity="warning")


def nothing_looks_used_that_is_not(task: HarborFolder) -> Iterator[Finding]:
    unused = {f"environment/{name}": f"only {COMPOSE} starts services" for name in _OTHER_SPELLINGS}
    unused["environment/setup/setup.sh"] = "no stage runs this, unless schema_version is ALE's"
    for name, problem in unused.items():
        if name in task.files:
            yield Finding(task.path / name, 1, problem, "warning")


def the_grader_downloads_nothing(task: HarborFolder) -> Iterator[Finding]:
    for name in task.scripts:
        text = task.text(name) if name.endswith("/test.sh") else ""
        named = [m for m in _HOST.finditer(text) if not m[1].startswith(("127.", "0."))]
        if first := next(iter(named), None) or _INSTALL.search(text):
            source = ", ".join(sorted({m[1] for m in named})) or "a package registry"
            problem = f"downloads from {source}; where that fails, an episode has no score"
            yield Finding(
                task.path / name, text.count("\n", 0, first.start()) + 1, problem, "warning"
            )


RULES: tuple[Rule[HarborFolder], ...] = (
    every_key_is_harbors,
    nothing_looks_used_that_is_not,
    the_grader_downloads_nothing,
)
