"""What the machine held when the agent began. The note of it is on the disk, outside the task."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

_NOTE = "/scratch/began"
_UPPER = "/scratch/upper"
_TICK_SEC = 0.01


def _written() -> Iterator[os.DirEntry[str]]:
    pending = [_UPPER]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield entry


def note_the_beginning() -> None:
    """A later step's agent goes on from the first one's."""
    if not os.path.exists(_NOTE):
        names = "\0".join(entry.path.removeprefix(_UPPER) for entry in _written())
        time.sleep(_TICK_SEC)  # so that no file of the setup's has the same time
        with open(_NOTE, "wb") as note:
            note.write(os.fsencode(names))


class Past:
    """Made outside the task's root, and used inside it."""

    def __init__(self, layers: list[str]) -> None:
        note_the_beginning()
        with open(_NOTE, "rb") as note:
            self.since = os.fstat(note.fileno()).st_ctime_ns
            self._of_setup = set(os.fsdecode(note.read()).split("\0"))
        self.layers = [os.open(f"/{layer}", os.O_PATH) for layer in layers]
        self.links = [e.path.removeprefix(_UPPER) for e in _written() if e.is_symlink()]

    def had(self, path: str) -> bool:
        return path in self._of_setup or self.in_image(path) is not None

    def in_image(self, path: str) -> tuple[int, os.stat_result] | None:
        for layer in self.layers:
            with suppress(OSError):
                return layer, os.lstat(path.lstrip("/"), dir_fd=layer)
        return None

    def is_as_in_image(self, path: str, file: int) -> bool:
        found, size = self.in_image(path), os.fstat(file).st_size
        if not found or found[1].st_size != size:
            return False
        with suppress(OSError):
            flags = os.O_RDONLY | os.O_NOFOLLOW
            with open(os.open(path.lstrip("/"), flags, dir_fd=found[0]), "rb") as original:
                return original.read() == os.pread(file, size, 0)
        return False
