"""Find task folders, tell their form, and load them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from appliance import limits
from appliance.errors import AleError, InvalidFileError, RefusedError
from appliance.taskspec.folder import BASE, TaskFolder
from appliance.taskspec.model import Task
from appliance.taskspec.variables import Passed

_MANIFESTS = {"task.toml", "task.yaml", "task_card.json"}
_ALES_VERSION = re.compile(
    rb"""^[^\w\n]*(?:schema_version\W*=\s*["']0\.2|(?:schema_)?version\W*=.*\+ale)""",
    re.MULTILINE | re.IGNORECASE,
)


def find_tasks(reference: Path) -> list[Path]:
    """The task folder that `reference` names, or every one below it, sorted."""
    if reference.is_file() and reference.name in _MANIFESTS:
        return [reference.parent]
    if not reference.is_dir():
        raise AleError(f"{reference} is not a folder; name a task folder, or one that holds tasks")
    found = []
    for folder, children, files in os.walk(reference):
        if _MANIFESTS & {name.lower() for name in files}:
            found.append(Path(folder))
            children.clear()
        children[:] = [child for child in children if not child.startswith(".")]
    if not found:
        raise AleError(f"there is no task.toml in or below {reference}; `ale new` makes a task")
    return sorted(found)


def is_task(reference: Path) -> bool:
    return any((split_variants(reference)[0] / name).is_file() for name in _MANIFESTS)


def open_folder(path: Path, passed: Passed) -> TaskFolder:
    """A `task.toml` that does not give a version of ALE's is Harbor's."""
    text = None
    with suppress(OSError):
        if (manifest := path / "task.toml").is_file():
            with manifest.open("rb") as file:
                text = file.read(limits.DOCUMENT_BYTES).replace(b"\0", b"")  # it may be UTF-16
    names = {child.name.lower() for child in path.iterdir()} if text is None else set()
    if "task_card.json" in names and "task.yaml" not in names:
        from appliance.taskspec.forms.ale_v1.folder import V1Folder

        return V1Folder(path, passed)
    if "task.yaml" in names:
        from appliance.taskspec.forms.ale_yaml.folder import YamlFolder

        return YamlFolder(path, passed)
    if text and _ALES_VERSION.search(text):
        from appliance.taskspec.forms.ale.folder import AleFolder

        return AleFolder(path, passed)
    from appliance.taskspec.forms.harbor.folder import HarborFolder

    return HarborFolder(path, passed)


def split_variants(reference: Path) -> tuple[Path, list[str]]:
    """`TASK@hard` or `TASK@{base,hard}`, unless a folder really has that name."""
    name, at, variants = reference.name.rpartition("@")
    if not at or reference.exists():
        return reference, [BASE]
    return reference.parent / name, [each.strip() for each in variants.strip("{}").split(",")]


def load_tasks(references: list[Path], passed: Mapping[str, str] | None = None) -> list[Task]:
    """Every task in or below `references`. Names must be unique: records are filed by them."""
    wanted = {
        (folder.resolve(), variant.lower()): folder
        for path, variants in map(split_variants, references)
        for folder in find_tasks(path)
        for variant in variants
    }
    tasks: dict[str, Task] = {}
    for (_, variant), folder in wanted.items():
        task = _load(folder, variant, passed)
        if (other := tasks.setdefault(task.name.lower(), task)) is not task:
            raise AleError(f"{other.folder} and {task.folder} are both named {task.name}")
    return list(tasks.values())


def load_task(reference: Path, passed: Mapping[str, str] | None = None) -> Task:
    """`passed` holds the only values that the task's `${NAME}` variables may read."""
    task, *others = load_tasks([reference], passed)
    if others:
        raise AleError(f"{reference} holds {1 + len(others)} tasks; name one")
    return task


def _load(path: Path, variant: str, passed: Mapping[str, str] | None) -> Task:
    folder = open_folder(path, Passed(passed))
    task = None if folder.problems else folder.variant(variant)
    if folder.problems:
        raise InvalidFileError(folder.problems)
    if missing := sorted(folder.passed.missing):
        options = " ".join(f"--env {name}" for name in missing)
        raise RefusedError(f"{path} reads ${{{'}, ${'.join(missing)}}}; pass {options}")
    if not task:
        known = ", ".join((each.variant or BASE).lower() for each in folder.tasks())
        numbers = ", or a variant's number" * (folder.form == "ale-v1")
        raise AleError(f"{path} has no variant {variant!r}; it has {known}{numbers}")
    return task
