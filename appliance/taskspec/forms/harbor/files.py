"""Which of a folder's files are a Harbor task's, and Harbor's digest of them."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from appliance import digests, limits
from appliance.documents import read_text
from appliance.errors import Finding, InvalidFileError
from appliance.taskspec.tree import Entry, Tree

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_IGNORE = ".harborignore"
_PARTS = {"task.toml", "instruction.md", "readme.md", "trajectory.json"}
_PARTS |= {"environment", "tests", "solution", "steps"}
_FILTERED = re.compile(r"(steps/[^/]+/)?(tests|solution)/")
_STAGE = re.compile(r"(steps/[^/]+/)?[^/]+")
_NOT_DIGESTED = ("__pycache__/", "*.pyc", ".DS_Store", "*.swp", "*.swo", "*~")


def scan(folder: Path) -> Tree:
    """Caches are kept: a task may be about one."""
    others = [name for name in os.listdir(folder) if name.lower() not in _PARTS]  # noqa: PTH208
    tree = Tree.scan(folder, skip=others, never=())
    rules = {
        name.removesuffix(_IGNORE): _rules(entry.source)
        for name, entry in tree.items()
        if name.endswith(f"/{_IGNORE}") and _FILTERED.match(name)
    }
    return tree.without(*ignored) if (ignored := list(_ignored(tree, rules))) else tree


def _rules(path: Path) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(read_text(path).splitlines())
    except ValueError as error:
        raise InvalidFileError([Finding(path, 1, str(error))]) from None


def _ignored(tree: Tree, rules: dict[str, "GitIgnoreSpec"]) -> Iterator[str]:
    """The rules of the deepest folder that has any for a path decide."""
    for name, entry in tree.items():
        verdicts = [
            spec.check_file(name.removeprefix(folder) + "/" * entry.is_dir).include
            for folder, spec in sorted(rules.items(), reverse=True)
            if name.startswith(folder)
        ]
        if name.endswith(f"/{_IGNORE}") or next((v for v in verdicts if v is not None), False):
            yield name


def with_links_followed(folder: Path, tree: Tree) -> Tree:
    """A link, which might dangle once it is staged, gives way to what it leads to in the task."""
    entries = dict(tree)
    for name, entry in tree.items():
        if not entry.is_link or (
            name.startswith("environment/") and name != "environment/Dockerfile"
        ):
            continue
        root, target = folder.resolve(), Path(os.path.realpath(entry.source))
        if not (root in target.parents and target.exists()):
            raise InvalidFileError([Finding(entry.source, 1, "link leads to nothing in the task")])
        inside = target.relative_to(root).as_posix()
        stays = _stage(inside) == _stage(name) and not entry.source.readlink().is_absolute()
        if not (stays and target.is_dir()):
            below = Tree.scan(target, never=()) if target.is_dir() else Tree()
            entries |= {name: Entry.at(target)} | {f"{name}/{n}": e for n, e in below.items()}
        if len(entries) > limits.TREE_ENTRIES:
            raise InvalidFileError([Finding(folder, 1, "holds too much, with its links followed")])
    return Tree(entries)


def _stage(name: str) -> str:
    match = _STAGE.match(name)
    return match[0] if match else name


def digest(folder: Path, tree: Tree) -> str:
    """`tree` is as `scan` gave it."""
    from pathspec import PathSpec

    own = folder / ".gitignore"
    lines = read_text(own).splitlines() if own.exists() else _NOT_DIGESTED
    ignored, total = PathSpec.from_lines("gitignore", lines), hashlib.sha256()
    for name, entry in tree.items():
        is_named = name.lower() != "readme.md" or name == "README.md"
        if is_named and entry.source.is_file() and not ignored.match_file(name):
            content = digests.hex_of(digests.of_file(entry.source))
            total.update(os.fsencode(f"{name}\0{content}\n"))
    return digests.PREFIX + total.hexdigest()
