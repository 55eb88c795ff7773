"""`include.toml`: files that are written once and belong to several tasks or stages."""

from pathlib import Path, PurePosixPath

from appliance import shipped
from appliance.documents import Toml
from appliance.errors import Finding
from appliance.taskspec.tree import Entry, Tree

FILE = "include.toml"
SHIPPED = "ale:"


def resolve(folder: Path, own: Tree) -> tuple[Tree, list[Finding]]:
    """The task's files with its includes in place, and the includes that could not be."""
    if FILE not in own:
        return own, []
    document = Toml(folder / FILE)
    entries = dict(own.without(FILE))
    findings = []
    for target, source in document.data.items():
        try:
            entries |= _included(_free_place(target, entries), _locate(source, folder))
        except ValueError as problem:
            findings.append(document.finding([target], str(problem)))
    return Tree(entries), findings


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
