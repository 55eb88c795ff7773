"""Whose a process is: the grader's, a leftover of the agent's, or a program of its work."""

import os
from contextlib import suppress

from guest_agent.watch.threads import Thread

GRADER, LEFTOVER = "grader", "leftover"

_WORK = "work-"


class Sides:
    """It goes by control groups, which no process can leave. Made outside the task's root."""

    def __init__(self) -> None:
        self.proc = os.open("/proc", os.O_PATH)
        self.groups = os.open("/sys/fs/cgroup", os.O_PATH)
        self._own = self._age(Thread(self.proc, os.getpid()).group)
        self._known: dict[int, str] = {}
        self._count = 0

    def of(self, thread: Thread, *, afresh: bool = False) -> str:
        """A program of the work is known by the name of its group."""
        if afresh or thread.number not in self._known:
            with suppress(OSError):
                name = (group := thread.group).rpartition("/")[2]
                side = GRADER if self._age(group) > self._own else LEFTOVER
                self._known[thread.number] = name if name.startswith(_WORK) else side
        return self._known.get(thread.number, LEFTOVER)

    def set_apart(self, thread: Thread) -> str:
        self._count += 1
        self._known[thread.number] = name = f"{_WORK}{self._count}"
        os.mkdir(group := f"{thread.group}/{name}", dir_fd=self.groups)
        with open(os.open(f"{group}/cgroup.procs", os.O_WRONLY, dir_fd=self.groups), "wb") as procs:
            procs.write(b"%d" % thread.number)
        return name

    def _age(self, group: str) -> int:
        return os.stat(group or ".", dir_fd=self.groups).st_ino
