"""The robotics benchmark's rules on layout, and on what may reach the agent."""

import filecmp
import re
from collections.abc import Iterator

from appliance import shipped
from appliance.errors import Finding
from appliance.taskspec.forms.ale import folder
from appliance.taskspec.forms.ale.folder import AleFolder
from appliance.taskspec.lint.text import Rule, search
from appliance.taskspec.platforms import PLATFORMS

_PAYLOAD = "environment/setup/payload"
_SEARCHED = (".py", ".sh", ".json", ".md", ".yaml")
_GRADER_WORDS = re.compile(
    r"anchor|robotics_grader|\.\./tests|/opt/ale/tests|tests/verify|tests/grader_config"
    r"|tests/test\.sh|\.\./verify|verify/"
)
_SCORE_KEYS = re.compile(r'"ratio"|"score"|"reward":')
_PRIVILEGES = re.compile(
    r"^\s*(?i:ENTRYPOINT)\b|--privileged|cap-add|--security-opt|--network[ =]host"
)
_HIDDEN_COPY = re.compile(
    r"^\s*(?i:COPY|ADD)\b.*?\b(tests|verify|solution|oracle|anchor\.json|task\.toml)\b"
)
_UNPINNED_BASE = re.compile(r"^\s*(?i:FROM)\s+(?:--\S+\s+)*([^\s:@]+/[^\s:@]+|\S+:latest)(?:\s|$)")
_DOCKERFILES = (folder.DOCKERFILE, folder.VERIFIER_DOCKERFILE)


def applies_to(task: AleFolder) -> bool:
    return task.platform in PLATFORMS


def the_folder_is_named_for_platform_and_task(task: AleFolder) -> Iterator[Finding]:
    path = task.path.resolve()
    is_filed = "tasks" in path.parts[-3:-1] and path.parent != shipped.TASK_TEMPLATES
    if task.document and task.manifest and is_filed:
        place = ("tasks", task.platform, task.manifest.task.name.partition("/")[2])
        if path.parts[-3:] != place:
            yield task.document.finding(["task", "name"], f"this task belongs in {'/'.join(place)}")


def the_payload_says_nothing_of_grading(task: AleFolder) -> Iterator[Finding]:
    for name in task.files.under(_PAYLOAD):
        if name.endswith(_SEARCHED):
            path = f"{_PAYLOAD}/{name}"
            yield from search(task, path, _GRADER_WORDS, "the agent sees this, and it mentions {}")
            if name.endswith(".py"):
                yield from search(task, path, _SCORE_KEYS, "reporting {} would reveal the anchor")


def the_images_are_plain_and_pinned(task: AleFolder) -> Iterator[Finding]:
    for name in _DOCKERFILES:
        yield from search(task, name, _PRIVILEGES, "{} is not allowed in a robotics task's image")
        yield from search(task, name, _HIDDEN_COPY, "copying {} into an image exposes it")
        yield from search(task, name, _UNPINNED_BASE, "{} can change; name a version or a digest")


def the_graders_copies_match_the_payload(task: AleFolder) -> Iterator[Finding]:
    tests = task.files.under("tests")
    for name, given in task.files.under(_PAYLOAD).items():
        copy = tests.get(name)
        is_pair = copy and copy.is_file and given.is_file
        if copy and is_pair and not filecmp.cmp(copy.source, given.source, shallow=False):
            problem = f"differs from the agent's copy in {_PAYLOAD}; share it with include.toml"
            yield Finding(copy.source, 1, problem)


RULES: tuple[Rule[AleFolder], ...] = (
    the_folder_is_named_for_platform_and_task,
    the_payload_says_nothing_of_grading,
    the_images_are_plain_and_pinned,
    the_graders_copies_match_the_payload,
)
