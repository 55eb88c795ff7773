"""A control group for each QEMU, where this account can make one. It bounds a QEMU gone wrong."""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from appliance import limits

_TOP = Path("/sys/fs/cgroup")
_PREFIX = "ale-"
_OVERHEAD_MB = 2048
"""For QEMU itself, whose store of translated code alone may reach 1 GB."""
_MOST_THREADS = 1024
_EXIT_SEC = 2


@cache
def homes() -> dict[Path, tuple[str, ...]]:
    """Each folder that groups can be made in, and the files that set their caps there."""
    with suppress(OSError):
        if (_TOP / "cgroup.controllers").exists():
            (home := _TOP / "ale").mkdir(exist_ok=True)  # its own group can have no children
            (home / "cgroup.subtree_control").write_text("+memory +pids")
            return {home: ("memory.max", "pids.max")}
        own = _own_groups()
        files = ("memory.limit_in_bytes", "pids.max")
        found = {own.get(file.partition(".")[0]): (file,) for file in files}
        return {home: caps for home, caps in found.items() if home and os.access(home, os.W_OK)}
    return {}


def controllers() -> list[str]:
    return [file.partition(".")[0] for files in homes().values() for file in files]


def _own_groups() -> dict[str, Path]:
    """By controller. A container's own group may be mounted as the top."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    places = {name: _TOP / name / path.lstrip("/") for _, name, path in rows}
    return {name: path if path.exists() else _TOP / name for name, path in places.items()}


def sweep() -> None:
    """Remove those of controllers that were killed."""
    for group in (group for home in homes() for group in home.glob(f"{_PREFIX}*-*/")):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(group.name.split("-")[1])):
                group.rmdir()


class Cgroup:
    def __init__(self, name: str, memory_mb: int) -> None:
        self._groups = {home / f"{_PREFIX}{os.getpid()}-{name}": f for home, f in homes().items()}
        self._caps = {"memory": (memory_mb + _OVERHEAD_MB) * limits.MIB, "pids": _MOST_THREADS}

    def confine(self, first: int) -> None:
        """With all that the process has started."""
        family = [first, *_descendants(first)]
        for group, files in self._groups.items():
            group.mkdir()
            for file in files:
                (group / file).write_text(str(self._caps[file.partition(".")[0]]))
            for pid in family:
                (group / "cgroup.procs").write_text(str(pid))

    def caps_on(self, pid: int) -> dict[str, str]:
        """As the kernel has them. A group that lacks the process caps nothing."""
        return {
            file: (group / file).read_text().strip() if str(pid) in members else "none"
            for group, files in self._groups.items()
            for members in [(group / "cgroup.procs").read_text().split()]
            for file in files
        }

    def remove(self) -> None:
        """The last of its processes may still be on its way out."""
        deadline = time.monotonic() + _EXIT_SEC
        for group in self._groups:
            while group.exists() and time.monotonic() < deadline:
                try:
                    group.rmdir()
                except OSError:
                    time.sleep(0.002)


def _descendants(pid: int) -> list[int]:
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [each for child in children for each in (child, *_descendants(child))]
