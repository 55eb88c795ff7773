"""The calls of Windows that Python does not wrap. Each raises OSError if it fails."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

Handle = wintypes.HANDLE

_LIBRARIES = [
    ctypes.WinDLL(name, use_last_error=True)
    for name in ("kernel32", "advapi32", "userenv", "wtsapi32")
]


def function(name: str, result: Any = wintypes.BOOL) -> Any:
    found = next(getattr(library, name) for library in _LIBRARIES if hasattr(library, name))
    found.restype = result
    return found


def checked(name: str, result: Any = wintypes.BOOL) -> Callable[..., Any]:
    """Of a function for which zero is failure. Handles must be passed as `Handle`."""
    call = function(name, result)

    def check(*arguments: object) -> Any:
        if not (value := call(*arguments)):
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    return check


close = checked("CloseHandle")
