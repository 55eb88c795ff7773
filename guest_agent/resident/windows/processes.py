"""A command in a job object, on the desktop of the account that is signed in."""

import ctypes
import msvcrt
import os
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ctypes import byref, wintypes

from guest_agent.resident.windows import tokens
from guest_agent.resident.windows.api import Handle, checked, close, function
from guest_agent.resident.windows.files import FILES

assert sys.platform == "win32"

_SUSPENDED, _UNICODE_VARIABLES = 0x4, 0x400
_FOR_EVER = wintypes.DWORD(0xFFFF_FFFF)
_KILLED = 137
_PROCESS_IDS, _MOST_LISTED = 3, 64
_MAY_QUERY = 0x1000
_DYING_SEC = 5
_VERBATIM = ["cmd.exe", "/d", "/s", "/c"]

_make_job = checked("CreateJobObjectW", Handle)
_join_job = checked("AssignProcessToJobObject")
_end_job = function("TerminateJobObject")
_ask_job = function("QueryInformationJobObject")
_start = checked("CreateProcessAsUserW")
_resume = function("ResumeThread")
_wait = function("WaitForSingleObject")
_exit_code = checked("GetExitCodeProcess")
_open_process = checked("OpenProcess", Handle)
_program_of = checked("QueryFullProcessImageNameW")

_inheriting = threading.Lock()
"""A new process inherits every handle that is inheritable at that moment."""


class _Startup(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("reserved", wintypes.LPWSTR),
        ("desktop", wintypes.LPWSTR),
        ("title", wintypes.LPWSTR),
        ("window", wintypes.DWORD * 7),
        ("flags", wintypes.DWORD),
        ("show", wintypes.WORD * 2),
        ("more_reserved", wintypes.LPVOID),
        ("pipes", Handle * 3),
    )


class _Started(ctypes.Structure):
    _fields_ = (("process", Handle), ("thread", Handle), ("ids", wintypes.DWORD * 2))


class Tree:
    """`root` is the same account as the agent's, with its elevated token."""

    def __init__(
        self,
        argv: list[str],
        user: str,
        cwd: str,
        env: dict[str, str],
        pipes: tuple[int, int, int],
        may_gain_privileges: bool,
    ) -> None:
        with tokens.token(is_elevated=user == "root" or may_gain_privileges) as token:
            variables = tokens.environment(token) | {k.upper(): v for k, v in env.items()}
            line = _command_line([_find(argv[0], variables), *argv[1:]], argv[:4] == _VERBATIM)
            started = _start_suspended(token, line, cwd, variables, pipes)
        self._job, self._process = Handle(_make_job(None, None)), Handle(started.process)
        _join_job(self._job, self._process)
        _resume(Handle(started.thread))
        close(Handle(started.thread))

    def wait(self) -> int:
        _wait(self._process, _FOR_EVER)
        _exit_code(self._process, byref(code := wintypes.DWORD()))
        close(self._process)
        return code.value

    def kill(self) -> None:
        _end_job(self._job, _KILLED)
        deadline = time.monotonic() + _DYING_SEC
        while self._ids() and time.monotonic() < deadline:
            time.sleep(0.005)

    def members(self) -> list[str]:
        """A console's host lingers for a moment after the last program that used it."""
        names = []
        for each in self._ids():
            with suppress(OSError):
                process = Handle(_open_process(_MAY_QUERY, False, each))
                path = ctypes.create_unicode_buffer(1024)
                _program_of(process, 0, path, byref(wintypes.DWORD(len(path))))
                close(process)
                names.append(os.path.basename(path.value))
        return [name for name in names if name.lower() != "conhost.exe"]

    def release(self) -> None:
        job, self._job = self._job, Handle()
        close(job)

    def _ids(self) -> tuple[int, ...]:
        listing = ctypes.create_string_buffer(8 + 8 * _MOST_LISTED)
        if self._job:  # with none, Windows would answer for the caller's own job
            _ask_job(self._job, _PROCESS_IDS, listing, len(listing), None)
        (count,) = struct.unpack_from("4xI", listing)
        return struct.unpack_from(f"{count}Q", listing, 8)


def _find(program: str, variables: dict[str, str]) -> str:
    """On the command's own PATH. Windows would look on the service's."""
    folders = [""] if {"/", "\\"} & set(program) else variables.get("PATH", "").split(";")
    for folder in folders:
        for suffix in (".exe", ""):
            if os.path.isfile(path := FILES.native(os.path.join(folder, program + suffix))):
                return path
    raise FileNotFoundError(2, "there is no such program")


def _command_line(argv: list[str], is_verbatim: bool) -> str:
    """cmd has rules of its own: with /s it takes all between the outer quotes as it is."""
    if is_verbatim:
        return f'{subprocess.list2cmdline(argv[:4])} "{" ".join(argv[4:])}"'
    return subprocess.list2cmdline(argv)


def _start_suspended(
    token: Handle, line: str, cwd: str, variables: dict[str, str], pipes: tuple[int, int, int]
) -> _Started:
    handles, started = list(map(msvcrt.get_osfhandle, pipes)), _Started()
    startup = _Startup(
        size=ctypes.sizeof(_Startup),
        desktop="winsta0\\default",
        flags=subprocess.STARTF_USESTDHANDLES,
        pipes=(Handle * 3)(*handles),
    )
    block = "".join(f"{name}={value}\0" for name, value in sorted(variables.items())) + "\0"
    flags = _SUSPENDED | _UNICODE_VARIABLES | subprocess.CREATE_NO_WINDOW
    with _inheriting:
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        try:
            how = True, flags, block.encode("utf-16-le", "surrogatepass"), cwd
            command = ctypes.create_unicode_buffer(line)
            _start(token, None, command, None, None, *how, byref(startup), byref(started))
        finally:
            for handle in handles:
                os.set_handle_inheritable(handle, False)
    return started
