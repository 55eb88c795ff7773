"""Reading submitted files as root, without being led elsewhere, blocked or flooded."""

import os
import stat
from contextlib import ExitStack
from pathlib import PurePosixPath

from .closed_loop.answers import InvalidAnswerError, decode, parse_json
from .stage import submission_dir

MAX_FILE_BYTES = 1 << 20


def read_bytes(name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """The content of a regular file, named relative to the submission's folder."""
    with os.fdopen(_open(name), "rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InvalidAnswerError(f"{name} is larger than {max_bytes} bytes")
    return data


def read_text(name: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """UTF-8 text, without the byte order mark and carriage returns that Windows adds."""
    return decode(read_bytes(name, max_bytes)).replace("\r\n", "\n")


def read_json(name: str, max_bytes: int = MAX_FILE_BYTES) -> object:
    return parse_json(read_text(name, max_bytes))


def _open(name: str) -> int:
    """Walk by descriptor, so that nothing can be swapped for a link on the way."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise InvalidAnswerError(f"{name!a} is not a path inside the submission")
    with ExitStack() as descriptors:
        try:
            found = None
            for part in (str(submission_dir()), *path.parts):
                found = os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=found)
                descriptors.callback(os.close, found)
                status = os.fstat(found)
                if stat.S_ISLNK(status.st_mode):
                    raise InvalidAnswerError(f"{name} is reached through a link")
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise InvalidAnswerError(f"{name} is not a regular file with a single name")
            return os.open(f"/proc/self/fd/{found}", os.O_RDONLY | os.O_NONBLOCK)
        except OSError as problem:
            raise InvalidAnswerError(f"{name}: {problem.strerror}") from None
        except UnicodeEncodeError:
            raise InvalidAnswerError(f"{name!a} is not a file name") from None
