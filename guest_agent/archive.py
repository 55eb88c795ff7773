"""Send files to the host: a JSON line for each entry, and after a file's line its bytes.

The host trusts none of it, and stops the job at its own limits.
"""

import json
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import glob
from typing import BinaryIO

_BLOCK = 256 << 10


def send(rules: list[tuple[str, list[str]]], out: BinaryIO, descriptors: int) -> None:
    """`rules` are paths or globs, with patterns to exclude. `descriptors` is /proc/self/fd."""
    for rule, (pattern, exclude) in enumerate(rules):
        matches = [pattern] if os.path.lexists(pattern) else glob(pattern, include_hidden=True)
        for top in sorted(matches):
            for path, status, kind in _walk(top, exclude):
                size = status.st_size if kind == "file" else 0
                mode = status.st_mode & 0o777
                entry = {"rule": rule, "path": path, "kind": kind, "mode": mode, "size": size}
                out.write(json.dumps(entry).encode() + b"\n")
                if size:
                    _send_bytes(path, size, out, descriptors)


def _walk(top: str, exclude: list[str]) -> Iterator[tuple[str, os.stat_result, str]]:
    pending = [top]
    while pending:
        path = pending.pop()
        if any(fnmatchcase(path, f"*/{pattern.strip('/')}") for pattern in exclude):
            continue
        try:
            status = os.lstat(path)
            if path == top and os.path.realpath(top) != top:
                yield path, status, "other"
            elif stat.S_ISDIR(status.st_mode):
                pending += sorted((f"{path}/{name}" for name in os.listdir(path)), reverse=True)
                yield path, status, "directory"
            else:
                yield path, status, "file" if stat.S_ISREG(status.st_mode) else "other"
        except OSError:
            continue  # gone since it was listed


def _send_bytes(path: str, size: int, out: BinaryIO, descriptors: int) -> None:
    """Exactly `size` bytes, though a leftover process changes the file or swaps in a link."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if os.readlink(str(file.fileno()), dir_fd=descriptors) == path:
                while size and (block := file.read(min(size, _BLOCK))):
                    out.write(block)
                    size -= len(block)
    except OSError:
        pass
    for start in range(0, size, _BLOCK):
        out.write(bytes(min(_BLOCK, size - start)))
