"""Send files to the host: a JSON line for each entry, and after a file's line its bytes.

The host trusts none of it, and stops the job at its own limits.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from fnmatch import fnmatch
from glob import glob
from typing import BinaryIO

_BLOCK = 256 << 10


class Files:
    """The files of Linux. `descriptors` is /proc/self/fd."""

    def __init__(self, descriptors: int) -> None:
        self._descriptors = descriptors

    def native(self, path: str) -> str:
        return path

    def portable(self, path: str) -> str:
        return path

    def is_direct(self, path: str) -> bool:
        """Whether no link leads to it."""
        return os.path.realpath(path) == path

    def is_link(self, status: os.stat_result) -> bool:
        return stat.S_ISLNK(status.st_mode)

    def open_direct(self, path: str) -> BinaryIO:
        """Raises OSError if a leftover process has swapped in a link."""
        file = open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")  # noqa: SIM115
        if os.readlink(str(file.fileno()), dir_fd=self._descriptors) != path:
            file.close()
            raise OSError(f"{path} has moved")
        return file


def remove(paths: list[str]) -> None:
    for path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)


def send(rules: list[tuple[str, list[str]]], out: BinaryIO, files: Files) -> None:
    """`rules` are paths or globs, with patterns to exclude."""
    for rule, (written, exclude) in enumerate(rules):
        pattern = files.native(written)
        matches = [pattern] if os.path.lexists(pattern) else glob(pattern, include_hidden=True)
        for top in sorted(matches):
            for path, status, kind in _walk(top, exclude, files):
                size = status.st_size if kind == "file" else 0
                entry = {"rule": rule, "path": files.portable(path), "kind": kind, "size": size}
                out.write(json.dumps(entry | {"mode": status.st_mode & 0o777}).encode() + b"\n")
                if size:
                    _send_bytes(path, size, out, files)


def _walk(top: str, exclude: list[str], files: Files) -> Iterator[tuple[str, os.stat_result, str]]:
    pending = [top]
    while pending:
        path = pending.pop()
        if any(fnmatch(path, f"*/{pattern.strip('/')}") for pattern in exclude):
            continue
        try:
            status = os.lstat(path)
            if files.is_link(status) or (path == top and not files.is_direct(top)):
                yield path, status, "other"
            elif stat.S_ISDIR(status.st_mode):
                pending += sorted((f"{path}{os.sep}{n}" for n in os.listdir(path)), reverse=True)
                yield path, status, "directory"
            else:
                yield path, status, "file" if stat.S_ISREG(status.st_mode) else "other"
        except OSError:
            continue  # gone since it was listed


def _send_bytes(path: str, size: int, out: BinaryIO, files: Files) -> None:
    """Exactly `size` bytes, though a leftover process changes the file."""
    try:
        with files.open_direct(path) as file:
            while size and (block := file.read(min(size, _BLOCK))):
                out.write(block)
                size -= len(block)
    except OSError:
        pass
    for start in range(0, size, _BLOCK):
        out.write(bytes(min(_BLOCK, size - start)))
