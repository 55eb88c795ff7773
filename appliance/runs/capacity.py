"""Admission: an episode starts when the host has room for it, whichever process asks."""

import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from appliance import limits
from appliance.errors import RefusedError
from appliance.host import locks
from appliance.host.state import State
from appliance.policy.model import Policy
from appliance.taskspec.model import Task

_ADMITTED = "admitted"
_LEAST_DISK_MB = 1024


class Need(NamedTuple):
    cpus: int
    memory_mb: int
    disk_mb: int

    @classmethod
    def of(cls, task: Task, policy: Policy, *, keeps_memory: bool) -> Self:
        """A fork never gives memory back, so it counts in full."""
        groups, usual = list(task.environments()), policy.rules.machine.default_storage_mb
        cpus = max(group.whole_cpus for group in groups)  # sidecars mostly wait for the agent
        memory = max(sum(each.machine_memory_mb for each in group.members) for group in groups)
        disk = max(sum(each.storage_mb or usual for each in group.members) for group in groups)
        return cls(cpus, memory, disk + memory * keeps_memory)


def host_limits(state: State) -> Need:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // limits.MIB
    return Need(
        state.settings.max_cpus or len(os.sched_getaffinity(0)),
        state.settings.max_memory_mb or memory * 9 // 10,
        shutil.disk_usage(state.directory("work")).free // limits.MIB,
    )


def require_fits(task: Task, need: Need, state: State) -> None:
    if need.memory_mb > (most := host_limits(state).memory_mb):
        raise RefusedError(
            f"{task.name} needs {need.memory_mb} MB, and this host has {most} for machines"
        )


class Ticket(ExitStack):
    """A place in the host's one queue, and then a share of the host. It ends with its process."""

    def __init__(self, state: State, need: Need) -> None:
        super().__init__()
        self.need = need
        self._state = state
        self._queue = state.directory("admission")
        self._folder = self._queue / "_".join(map(str, (f"{time.time_ns():020}", *need)))
        with locks.exclusive(self._queue):
            self._folder.mkdir()
            self.enter_context(locks.shared(self._folder))
        self.callback(shutil.rmtree, self._folder, ignore_errors=True)

    def obstacle(self) -> str | None:
        """What it is waiting for. If nothing, it has been admitted."""
        with locks.exclusive(self._queue):
            others = [
                folder
                for folder in self._queue.iterdir()
                if folder != self._folder and _is_held(folder)
            ]
            admitted = [folder for folder in others if (folder / _ADMITTED).exists()]
            if any(folder < self._folder and folder not in admitted for folder in others):
                return "another run's episode, which asked first"
            if lacking := self._lacking([Need(*map(int, f.name.split("_")[1:])) for f in admitted]):
                return lacking
            (self._folder / _ADMITTED).touch()
            return None

    def _lacking(self, running: list[Need]) -> str | None:
        """Alone, an episode may have more processors or disk than the host has."""
        most = host_limits(self._state)
        if not running:
            return "free disk; `ale gc` may help" if most.disk_mb < _LEAST_DISK_MB else None
        total = Need(*map(sum, zip(self.need, *running, strict=True)))
        if total.cpus > most.cpus:
            return "a free processor"
        if total.memory_mb > most.memory_mb or self.need.memory_mb > _available_mb():
            return "free memory"
        return "free disk" if total.disk_mb > most.disk_mb else None


def _is_held(folder: Path) -> bool:
    with locks.if_free(folder) as abandoned:
        if abandoned:
            shutil.rmtree(folder, ignore_errors=True)
        return not abandoned and folder.exists()


def _available_mb() -> int:
    import psutil

    return psutil.virtual_memory().available // limits.MIB
