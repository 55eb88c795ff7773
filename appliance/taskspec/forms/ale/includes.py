"""`include.toml`: files that are written once and belong to several tasks or stages."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from appliance import shipped
from appliance.documents import Toml
from appliance.errors import Finding
from appliance.taskspec import assets
from appliance.taskspec.assets import Asset
from appliance.taskspec.tree import Entry, Tree

FILE = "include.toml"
SHIPPED = "ale:"


@dataclass
class Resolved:
    files: Tree
    """With the includes in place, and those of the assets that have been fetched."""
    problems: list[Finding] = field(default_factory=list)
    assets: list[Asset] = field(default_factory=list)
    lacks_assets: bool = False


def resolve(folder: Path, own: Tree) -> Resolved:
    resolved = Resolved(own)
    if FILE not in own:
        return resolved
    document = Toml(folder / FILE)
    entries = dict(own.without(FILE))
    for target, source in document.data.items():
        try:
            place, path = _free_place(target, entries), _locate(source, folder)
            is_list = path.name.lower().endswith(assets.SUFFIX)
            entries |= _listed(place, path, resolved) if is_list else _included(place, path)
        except ValueError as problem:
            resolved.problems.append(document.finding([target], str(problem)))
    resolved.files = Tree(entries)
    return resolved


def _listed(target: str, source: Path, resolved: Resolved) -> dict[str, Entry]:
    listed = assets.read_list(source)
    stored = {f"{target}/{a.name}": Entry.at(a.stored) for a in listed if a.stored.exists()}
    resolved.assets += listed
    resolved.lacks_assets |= len(stored) < len(listed)
    return stored


def _free_place(target: str, entries: dict[str, Entry]) -> str:
    path = PurePosixPath(target)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("must be a relative path inside the task")
    parents = (entries.get(str(parent)) for parent in path.parents)
    if str(path) in entries or any(parent and not parent.is_dir for parent in parents):
        raise ValueError("the task already has a file there")
    return str(path)


def _locate(source: object, folder: Path) -> Path:
    """A task may include its own files and shipped ones, and nothing else of the host."""
    if not isinstance(source, str):
        raise ValueError('write each include as "path/in/task" = "source", with the quotes')
    root = (shipped.TASKS if source.startswith(SHIPPED) else folder).resolve()
    path = (root / source.removeprefix(SHIPPED)).resolve()
    if root not in path.parents:
        raise ValueError(f"{source} is neither inside the task nor a shipped {SHIPPED}PATH")
    if not path.exists():
        raise ValueError(f"{source} does not exist")
    return path


def _included(target: str, source: Path) -> dict[str, Entry]:
    below = Tree.scan(source) if source.is_dir() else Tree()
    return {target: Entry.at(source)} | {f"{target}/{name}": e for name, e in below.items()}
