"""A directory of immutable entries, shared by every `ale` process on the host."""

import errno
import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from appliance.errors import HostError
from appliance.host import locks
from appliance.host.threads import in_thread
from appliance.host.workspace import Workspace

T = TypeVar("T")


class Store:
    """An entry appears whole or not at all, and cannot be removed while it is leased."""

    def __init__(self, root: Path, workspace: Workspace) -> None:
        self.root = root
        self._workspace = workspace

    def read_all(self, read: Callable[[Path], T]) -> list[T]:
        """`read` of each entry. None is removed while it is being read."""
        values = []
        for entry in sorted(self.root.glob("[!.]*")):
            with suppress(FileNotFoundError), locks.shared(entry):
                values.append(read(entry))
        return values

    @contextmanager
    def lease(self, key: str) -> Iterator[Path | None]:
        """The entry, or None if there is none. Its modification time says when it was used."""
        entry = self.root / key
        with ExitStack() as stack:
            found = None
            with suppress(FileNotFoundError):
                stack.enter_context(locks.shared(entry))
                os.utime(entry)
                found = entry
            yield found

    @asynccontextmanager
    async def obtain(
        self,
        key: str,
        make: Callable[[Path], Awaitable[None]],
        is_sound: Callable[[Path], bool] = Path.exists,
    ) -> AsyncIterator[Path]:
        """Lease an entry. If it is missing or damaged, one process makes it and the others wait."""
        while True:
            with self.lease(key) as entry:
                if entry and is_sound(entry):
                    yield entry
                    return
            async with locks.turn(turn := self.root / f".{key}"):
                try:
                    if entry and entry.exists() and not (is_sound(entry) or self.remove(key)):
                        raise HostError(f"{entry} is damaged, and is made anew once no run uses it")
                    if not (self.root / key).exists():
                        with self._workspace.directory() as draft:
                            await make(draft)
                            await in_thread(self.publish, draft, key)
                finally:
                    turn.rmdir()

    def publish(self, draft: Path, key: str) -> None:
        for file in draft.iterdir():
            if not stat.S_ISREG(file.lstat().st_mode):  # root is about to change its owner
                raise HostError(f"{file.name} was to be stored, but is not a plain file")
            with self._workspace.account.share(file).open("rb") as content:
                os.fsync(content.fileno())
        try:
            draft.rename(self.root / key)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:  # the same key means the same content
                raise

    def is_leased(self, key: str) -> bool:
        with locks.if_free(self.root / key) as free:
            return not free

    def remove(self, key: str) -> bool:
        """False if the entry is in use, or gone already."""
        with self._workspace.directory() as trash, locks.if_free(self.root / key) as free:
            if free:
                (self.root / key).rename(trash / key)
            return free


def changed_since(record: Path, names: Iterable[str]) -> list[str]:
    """Of the files beside a record that was written last. Raises OSError if one is missing."""
    written = record.stat().st_mtime_ns
    return [name for name in names if record.with_name(name).stat().st_mtime_ns > written]


def disk_usage(entry: Path) -> int:
    return sum(file.stat().st_blocks * 512 for file in entry.iterdir())
