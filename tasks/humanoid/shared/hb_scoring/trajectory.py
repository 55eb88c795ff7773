"""Read the one file that an agent hands in. It may be anything."""

import io
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ale_verify import EvidenceError
from ale_verify.files import read_bytes

_MOST_BYTES = 16 << 20
_UNREADABLE = (ValueError, KeyError, OSError, EOFError, RuntimeError, MemoryError, OverflowError)
_UNREADABLE_TOO = (zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, TypeError)


def read_actions(path: str, task: str, width: int, most_steps: int) -> NDArray[Any]:
    """Raises EvidenceError, with the reason."""
    data = read_bytes(path, _MOST_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            named, actions = (_array(archive, key) for key in ("task", "actions"))
    except (*_UNREADABLE, *_UNREADABLE_TOO) as error:
        raise EvidenceError(f"{path} is not an archive of plain arrays: {error!s:.200}") from None
    if named.size != 1 or named.item() not in (task, task.encode()):
        raise EvidenceError(f"{path} is for the task {named!s:.40}, not {task}")
    if actions.dtype.kind not in "fiu" or actions.shape[1:] != (width,):
        raise EvidenceError(
            f"its actions are {actions.dtype} of {actions.shape}, not rows of {width} numbers"
        )
    if not 0 < len(actions) <= most_steps:
        raise EvidenceError(f"it has {len(actions)} actions, not 1 to {most_steps}")
    if not np.isfinite(actions).all():
        raise EvidenceError("its actions are not all finite")
    return actions.clip(-1 if actions.dtype.kind != "u" else 0, 1).astype(np.float64)


def _array(archive: zipfile.ZipFile, key: str) -> NDArray[Any]:
    member = archive.getinfo(f"{key}.npy")
    if member.file_size > _MOST_BYTES or member.compress_type > zipfile.ZIP_DEFLATED:
        raise ValueError(f"{key} is over {_MOST_BYTES >> 20} MiB, or packed as numpy does not")
    with archive.open(member) as file:
        return np.asarray(np.lib.format.read_array(io.BytesIO(file.read(_MOST_BYTES))))
