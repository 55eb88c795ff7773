"""Starting a program so that nothing it starts outlives it."""

import ctypes
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import Popen

_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def contained(start: Callable[[], Popen[bytes]]) -> Iterator[Popen[bytes]]:
    """Run what `start` opens, which must lead a new session, and then end all its descendants.

    One at a time: every child of this process in another session counts as a descendant.
    """
    # Orphans now come to this process, so neither setsid nor a double fork hides one.
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")
    with start() as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            _end_orphans()


def _end_orphans() -> None:
    """Each death hands us the next generation, so go on until there is none."""
    while orphans := dict(_orphans()):
        for group in set(orphans.values()):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _orphans() -> Iterator[tuple[int, int]]:
    """The pid and process group of each child that is outside this process's session."""
    own_pid, own_session = os.getpid(), os.getsid(0)
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit():
            with suppress(OSError):  # it has just gone, or is another account's
                after_name = (entry / "stat").read_bytes().rpartition(b")")[2]
                parent, group, session = map(int, after_name.split()[1:4])
                if parent == own_pid and session != own_session:
                    yield int(entry.name), group
