"""The operations that Windows does in its own way."""

import ctypes
import struct
import sys
import time

from guest_agent.resident.streams import Stream
from guest_agent.resident.windows import tokens
from guest_agent.resident.windows.api import checked
from guest_agent.resident.windows.files import FILES

assert sys.platform == "win32"

_ORDINARY = 1000
"""In the place of a uid and a gid: on the channel, any but 0 means the agent's account."""
_CLOCK_TOLERANCE_SEC = 0.5

_set_time = checked("SetSystemTime")


def wake(stream: Stream, entropy: str, now: float) -> None:
    """Windows takes no entropy from a program. It reseeds itself at a new VM generation id."""
    if abs(time.time() - now) > _CLOCK_TOLERANCE_SEC:
        year, month, day, hour, minute, second, *_ = time.gmtime(now)
        moment = struct.pack("8H", year, month, 0, day, hour, minute, second, int(now % 1 * 1000))
        _set_time(ctypes.create_string_buffer(moment))


def account(stream: Stream, user: str) -> tuple[str, int, int, str] | None:
    """There is only one: that at the screen."""
    if (name := tokens.signed_in()).lower() != user.lower():
        return None
    with tokens.token(is_elevated=False) as token:
        return name, _ORDINARY, _ORDINARY, FILES.portable(tokens.environment(token)["USERPROFILE"])


OPERATIONS = (wake, account)
