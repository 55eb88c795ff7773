"""Rules for tasks with an ALE `task.toml`."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from appliance.errors import Finding
from appliance.taskspec.folder import INSTRUCTION
from appliance.taskspec.forms.ale import folder, services
from appliance.taskspec.forms.ale.folder import AleFolder
from appliance.taskspec.lint.text import Rule, search
from appliance.taskspec.platforms import PLATFORMS

_TOP_LEVEL = {folder.MANIFEST, INSTRUCTION, "environment", "solution", "tests"}
_TOP_LEVEL |= {services.FOLDER, "README.md", "LICENSE"}
_DOWNLOAD = re.compile(
    r"\b((?:apt|apt-get|pip3?|npm|conda)\s+(?:-\S+\s+){0,8}install|git\s+clone"
    r"|(?:curl|wget)(?=\s.{0,500}https?://(?!localhost|127\.)))"
)
_CREDENTIAL = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSWORD|CREDENTIAL|AUTH", re.IGNORECASE)


def nothing_strays_at_the_top(task: AleFolder) -> Iterator[Finding]:
    for name, entry in task.files.items():
        if "/" not in name and name not in _TOP_LEVEL and not name.startswith("."):
            yield Finding(entry.source, 1, "no stage uses this; move or remove it", "warning")


def setup_downloads_nothing(task: AleFolder) -> Iterator[Finding]:
    problem = "`{}` belongs in the Dockerfile: setup runs for every episode"
    return search(task, folder.SETUP, _DOWNLOAD, problem)


def no_credential_is_written_out(task: AleFolder) -> Iterator[Finding]:
    if not (task.document and (manifest := task.manifest)):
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
                yield task.document.finding([*table.split("."), "env", name], problem)


def the_platform_is_not_a_typo(task: AleFolder) -> Iterator[Finding]:
    """A misspelt platform would silently switch the robotics rules off."""
    close = difflib.get_close_matches(task.platform, PLATFORMS, n=1, cutoff=0.75)
    if task.document and close and close != [task.platform]:
        finding = task.document.finding(["metadata", "platform"], f"did you mean {close[0]}?")
        yield replace(finding, severity="warning")


RULES: tuple[Rule[AleFolder], ...] = (
    nothing_strays_at_the_top,
    setup_downloads_nothing,
    no_credential_is_written_out,
    the_platform_is_not_a_typo,
)
