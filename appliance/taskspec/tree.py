"""A set of files by relative path, wherever on the host each one comes from."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, ItemsView, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from appliance import digests, limits
from appliance.errors import Finding, InvalidFileError, TaskError

_CACHES = {"__pycache__", ".mypy_cache", ".ruff_cache", ".DS_Store"}


@dataclass(frozen=True)
class Entry:
    """A file, directory or link, as it was when the tree was scanned."""

    source: Path
    status: os.stat_result

    @classmethod
    def at(cls, source: Path) -> Self:
        return cls(source, source.lstat())

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.st_mode)

    @property
    def mode(self) -> int:
        """Only the execute bit is kept, as in git, so that a umask changes nothing."""
        return 0o755 if self.is_dir or self.status.st_mode & 0o111 else 0o644

    def require_unchanged(self) -> None:
        """What is staged hours into an episode must still be what its digest describes."""
        try:
            now = self.source.lstat()
            if (now.st_size, now.st_mtime_ns) == (self.status.st_size, self.status.st_mtime_ns):
                return
        except FileNotFoundError:
            pass
        raise TaskError(f"{self.source} changed after the task was loaded; run or regrade again")

    def open(self) -> BinaryIO:
        self.require_unchanged()
        return self.source.open("rb")


class Tree(Mapping[str, Entry]):
    """Entries by relative POSIX path, in sorted order."""

    def __init__(self, entries: Mapping[str, Entry] | None = None) -> None:
        self._entries = dict(sorted((entries or {}).items()))

    @classmethod
    def scan(
        cls, folder: Path, skip: Collection[str] = (), never: Collection[str] = _CACHES
    ) -> Self:
        """Everything below `folder`, following no link. `skip` names top-level entries."""
        entries: dict[str, Entry] = {}
        pending = [""]
        while pending:
            prefix = pending.pop()
            for path in (folder / prefix).iterdir():
                name = prefix + path.name
                if path.name in never or name in skip:
                    continue
                entries[name] = entry = Entry.at(path)
                if entry.is_dir:
                    pending.append(f"{name}/")
                if len(entries) > limits.TREE_ENTRIES or name.count("/") >= limits.TREE_DEPTH:
                    limit = f"{limits.TREE_ENTRIES} entries or {limits.TREE_DEPTH} levels"
                    raise InvalidFileError([Finding(folder, 1, f"holds more than {limit}")])
        return cls(entries)

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def items(self) -> ItemsView[str, Entry]:
        return self._entries.items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def under(self, folder: str) -> "Tree":
        prefix = f"{folder}/"
        return Tree({n.removeprefix(prefix): e for n, e in self.items() if n.startswith(prefix)})

    def without(self, *names: str) -> "Tree":
        prefixes = tuple(f"{name}/" for name in names)
        return Tree({n: e for n, e in self.items() if not f"{n}/".startswith(prefixes)})

    def digest(self) -> str:
        """ALE's tree digest: paths, contents, execute bits and link targets."""
        total = hashlib.sha256()

        def feed(*fields: bytes) -> None:
            for field in fields:
                total.update(len(field).to_bytes(8) + field)

        for name, entry in self.items():
            if entry.is_link:
                feed(b"symlink", os.fsencode(name), os.fsencode(entry.source.readlink()))
            elif entry.is_file:
                size = entry.status.st_size.to_bytes(8)
                feed(b"file", os.fsencode(name), b"1" if entry.mode & 0o111 else b"0", size)
                total.update(size)
                with entry.open() as file:
                    while block := file.read(limits.MIB):
                        total.update(block)
        return digests.PREFIX + total.hexdigest()

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, entry in self.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if entry.is_link:
                target.symlink_to(entry.source.readlink())
                continue
            if entry.is_dir:
                target.mkdir(exist_ok=True)
            else:
                entry.require_unchanged()
                shutil.copyfile(entry.source, target)
            target.chmod(entry.mode)
