"""Write task folders: a new one from a template, or a complete copy of one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance import shipped
from appliance.errors import AleError, InvalidFileError
from appliance.taskspec.fields import NAME_PART
from appliance.taskspec.forms.ale.folder import MANIFEST
from appliance.taskspec.load import open_folder
from appliance.taskspec.model import LACKS_ASSETS
from appliance.taskspec.platforms import PLATFORMS
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed


def patterns() -> list[str]:
    return sorted(path.parent.name for path in shipped.TASK_TEMPLATES.glob(f"*/{MANIFEST}"))


def create(folder: Path, pattern: str, organisation: str) -> str:
    """Start a task that already passes lint and validation. Returns its name."""
    if (pattern := pattern.lower().replace("-", "_")) not in patterns():
        raise AleError(f"there is no pattern {pattern!r}; choose from {', '.join(patterns())}")
    folder = folder.resolve()
    for part in (organisation, folder.name):
        if not re.fullmatch(NAME_PART, part):
            raise AleError(f"{part!r} cannot be in a task's name; use letters, digits and ._-")
    name, platform = f"{organisation}/{folder.name}", folder.parent.name
    with _new_folder(folder) as draft:
        Tree.scan(shipped.TASK_TEMPLATES / pattern).copy_to(draft)
        manifest = (draft / MANIFEST).read_text("utf-8")
        manifest = re.sub(r"(?m)^name = .*", f'name = "{name}"', manifest, count=1)
        line = f'platform = "{platform}"' if platform in PLATFORMS else '# platform = "ground"'
        (draft / MANIFEST).write_text(re.sub(r"(?m)^platform = .*", line, manifest), "utf-8")
    return name


def pack(source: Path, folder: Path) -> str:
    """Copy a task with its includes in place. Returns the digest, which both then have."""
    task = open_folder(source, Passed())
    if task.problems:
        raise InvalidFileError(task.problems)
    if task.form == "ale-v1":
        raise AleError(f"{source} runs only from its checkout, so it cannot be packed")
    if any(each.lacks_assets for each in task.tasks()):
        raise AleError(f"{source} {LACKS_ASSETS}")
    with _new_folder(folder.resolve()) as draft:
        task.files.copy_to(draft)
    return task.files.digest()


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """The folder appears whole or not at all, and never over anything."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise AleError(f"{folder} exists already; choose another place")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        yield (draft := Path(scratch, "task"))
        draft.rename(folder)
