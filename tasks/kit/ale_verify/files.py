"""Opening, as root, a path that the agent controls."""
# ruff: noqa: PTH100, PTH115, PTH123 (pathlib is slow to import)

import io
import os
import stat
import sys

from .errors import EvidenceError
from .limits import MAX_BYTES

StrPath = str | os.PathLike[str]

_PRIVATE = ("/opt/ale", "/logs", "/proc")


def open_regular(path: StrPath) -> io.BufferedReader:
    """Judge the file by a handle that opens nothing, so that it cannot block or be swapped."""
    try:
        if sys.platform == "win32":
            return _open_on_windows(path)
        handle = os.open(path, os.O_PATH)
        try:
            pinned = f"/proc/self/fd/{handle}"
            target = os.readlink(pinned)
            if target != os.path.abspath(path) and _is_private(target):
                raise EvidenceError(f"{path} is a link into the grader's own files")
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise EvidenceError(f"{path} is not a regular file")
            return open(os.open(pinned, os.O_RDONLY | os.O_NONBLOCK), "rb")
        finally:
            os.close(handle)
    except OSError as problem:
        raise EvidenceError(f"{path}: {problem.strerror}") from None


def read_bytes(path: StrPath, max_bytes: int = MAX_BYTES) -> bytes:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > max_bytes:
            raise EvidenceError(f"{path} is larger than {max_bytes} bytes")
        try:
            return file.read(size)
        except OSError as problem:
            raise EvidenceError(f"{path}: {problem.strerror}") from None


def _open_on_windows(path: StrPath) -> io.BufferedReader:
    target = os.path.realpath(path, strict=True)
    if target.lower() != os.path.abspath(path).lower() and _is_private(target):
        raise EvidenceError(f"{path} is a link into the grader's own files")
    if not os.path.isfile(target):  # noqa: PTH113
        raise EvidenceError(f"{path} is not a regular file")
    return open(target, "rb")


def _is_private(target: str) -> bool:
    stage = os.environ.get("ALE_STAGE_DIR")
    folders = (*_PRIVATE, os.path.realpath(stage)) if stage else _PRIVATE
    fold = os.path.normcase
    return any(fold(target).startswith(fold(f"{os.path.abspath(each)}/")) for each in folders)
