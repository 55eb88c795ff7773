"""Control groups: one for all that a task runs, and in it one for each job's process tree."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guest_agent import kernel

_ROOT = Path("/sys/fs/cgroup")
_TASK = _ROOT / "task"
_RESERVED_BYTES = 16 << 20
_MAX_PROCESSES = 4096
_DYING_SEC = 5
_PERIOD_US = 100_000
_numbers = itertools.count()
_before_graders: list[int] = []


def prepare() -> None:
    """Keep back enough memory, processes and CPU that the guest agent can always answer."""
    kernel.mount("cgroup2", str(_ROOT), "cgroup2", options="favordynmods")
    (_ROOT / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    _TASK.mkdir()
    free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    (_TASK / "memory.max").write_text(str(free - _RESERVED_BYTES))
    (_TASK / "pids.max").write_text(str(_MAX_PROCESSES))


def limit_processors(share: float) -> None:
    (_TASK / "cpu.max").write_text(f"{max(1000, round(share * _PERIOD_US))} {_PERIOD_US}")


def seconds_used() -> float:
    """Of processor time, by every job but the caller."""
    own = Path("/proc/self/cgroup").read_text().strip().rpartition("/")[2]
    total, mine = (int((g / "cpu.stat").read_bytes().split()[1]) for g in (_TASK, _TASK / own))
    return (total - mine) / 1e6


@contextmanager
def frozen() -> Iterator[None]:
    (_TASK / "cgroup.freeze").write_text("1")
    try:
        deadline = time.monotonic() + _DYING_SEC
        while "frozen 1" not in (_TASK / "cgroup.events").read_text():
            if time.monotonic() > deadline:
                raise TimeoutError("the processes that are running cannot be held still")
            time.sleep(0.002)
        yield
    finally:
        (_TASK / "cgroup.freeze").write_text("0")


def begin_graders() -> None:
    """Every job from here on is the grader's. A group's id is its inode, and ids only grow."""
    (mark := _TASK / "mark").mkdir()
    _before_graders.append(mark.stat().st_ino)
    mark.rmdir()


def are_graders(ids: Callable[[], list[int]]) -> bool:
    return bool(_before_graders) and min(ids(), default=0) > _before_graders[0]


def leave() -> None:
    """For a job that must outlast a task's memory running out."""
    (_ROOT / "cgroup.procs").write_text("0")


def members() -> list[int]:
    """Every live process of every job, as the caller's PID namespace numbers them."""
    pids: list[int] = []
    for name in os.listdir(_TASK):
        with suppress(OSError):  # not a group, or that of a job that has just ended
            pids += map(int, (_TASK / name / "cgroup.procs").read_bytes().split())
    return pids


class Group:
    """A process cannot leave its group, whether it calls setsid or loses its parent."""

    def __init__(self) -> None:
        self._path = f"{_TASK}/{next(_numbers)}"
        os.mkdir(self._path)

    def join(self) -> None:
        self._write("cgroup.procs", b"0")

    def kill(self) -> None:
        self._write("cgroup.kill", b"1")
        deadline = time.monotonic() + _DYING_SEC
        while Path(self._path, "cgroup.procs").read_bytes() and time.monotonic() < deadline:
            time.sleep(0.005)

    def release(self) -> None:
        with suppress(OSError):  # daemons are still in it
            os.rmdir(self._path)

    def _write(self, name: str, value: bytes) -> None:
        file = os.open(f"{self._path}/{name}", os.O_WRONLY)
        os.write(file, value)
        os.close(file)
