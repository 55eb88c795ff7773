"""Whom a command runs as: the account that is signed in at the screen, limited or elevated."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, wintypes

from guest_agent.resident.windows.api import Handle, checked, close, function

assert sys.platform == "win32"

_SIGN_IN_SEC = 600
_ELEVATION_TYPE, _LINKED_TOKEN = 18, 19
_FULL, _LIMITED = 2, 3
_USER_NAME = 5

_console = function("WTSGetActiveConsoleSessionId", wintypes.DWORD)
_free_answer = function("WTSFreeMemory", None)
_ask_session = checked("WTSQuerySessionInformationW")
_session_token = checked("WTSQueryUserToken")
_ask_token = checked("GetTokenInformation")
_make_environment = checked("CreateEnvironmentBlock")
_free_environment = checked("DestroyEnvironmentBlock")


def signed_in() -> str:
    """The name of the account at the screen. After a boot it takes a while to get there."""
    deadline = time.monotonic() + _SIGN_IN_SEC
    while time.monotonic() < deadline:
        name, size = ctypes.c_wchar_p(), wintypes.DWORD()
        try:
            _ask_session(None, _console(), _USER_NAME, byref(name), byref(size))
            found = name.value
            _free_answer(name)
            if found:
                return found
        except OSError:
            pass  # there is no session yet
        time.sleep(0.5)
    raise LookupError("no account has signed in at the screen; turn on automatic sign-in")


@contextmanager
def token(*, is_elevated: bool) -> Iterator[Handle]:
    """Under User Account Control an administrator has two, each linked to the other."""
    signed_in()
    with ExitStack() as stack:
        own, kind, size = Handle(), wintypes.DWORD(), wintypes.DWORD()
        _session_token(_console(), byref(own))
        stack.callback(close, own)
        _ask_token(own, _ELEVATION_TYPE, byref(kind), ctypes.sizeof(kind), byref(size))
        if kind.value == (_LIMITED if is_elevated else _FULL):
            _ask_token(own, _LINKED_TOKEN, byref(own := Handle()), ctypes.sizeof(own), byref(size))
            stack.callback(close, own)
        yield own


def environment(of: Handle) -> dict[str, str]:
    """As a new sign-in would have it. Names are in capitals, since their case means nothing."""
    block, variables = ctypes.c_void_p(), {}
    _make_environment(byref(block), of, False)
    at = block.value or 0
    while entry := ctypes.wstring_at(at):
        name, _, value = entry[1:].partition("=")
        variables[(entry[0] + name).upper()] = value
        at += len(entry.encode("utf-16-le", "surrogatepass")) + 2
    _free_environment(block)
    return variables
