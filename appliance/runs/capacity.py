"""Admission: an episode starts when the host has room for it, whichever process asks."""

import os
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from appliance import limits
from appliance.episode import equipment
from appliance.episode.engine import Engine
from appliance.errors import RefusedError
from appliance.host import locks
from appliance.host.state import State
from appliance.taskspec.model import Task

_ADMITTED = "admitted"
"""In a ticket's folder. It lists the seats that the ticket holds."""
_GPU = ":gpu"
_LEAST_DISK_MB = 1024


class Need(NamedTuple):
    cpus: int
    memory_mb: int
    disk_mb: int
    seats: tuple[str, ...] = ()
    """One for each licence, and for each GPU."""

    @classmethod
    def of(cls, task: Task, engine: Engine, *, keeps_memory: bool) -> Self:
        """A fork never gives memory back, so it counts in full."""
        groups, usual = list(task.environments()), engine.policy.rules.machine.default_storage_mb
        cpus = max(group.whole_cpus for group in groups)  # sidecars mostly wait for the agent
        memory = max(sum(each.machine_memory_mb for each in group.members) for group in groups)
        disk = max(sum(each.storage_mb or usual for each in group.members) for group in groups)
        licences = {name for each in groups for name in equipment.licences_of(each, engine.library)}
        seats = (*sorted(licences), *[_GPU] * max(group.gpus for group in groups))
        beside = task.script.machine.memory_mb if task.script else 0
        return cls(cpus, memory + beside, disk + memory * keeps_memory, seats)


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
        self._folder = self._queue / "_".join(map(str, (f"{time.time_ns():020}", *need[:3])))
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
            sizes = [tuple(map(int, folder.name.split("_")[1:])) for folder in admitted]
            if lacking := self._lacking(sizes) or self._lacking_seat(admitted):
                return lacking
            (self._folder / _ADMITTED).write_text("\n".join(self.need.seats), "utf-8")
            return None

    def _lacking_seat(self, admitted: list[Path]) -> str | None:
        settings, taken = self._state.settings, Counter(self.need.seats)
        for folder in admitted if taken else ():
            taken.update((folder / _ADMITTED).read_text("utf-8").splitlines())
        for name, most in (settings.seats | {_GPU: len(settings.gpus)}).items():
            if name.lower() in self.need.seats and taken[name.lower()] > most:
                return "a free GPU" if name == _GPU else f"a free seat of {name}"
        return None

    def _lacking(self, running: list[tuple[int, ...]]) -> str | None:
        """Alone, an episode may have more processors or disk than the host has."""
        most = host_limits(self._state)
        if not running:
            return "free disk; `ale gc` may help" if most.disk_mb < _LEAST_DISK_MB else None
        cpus, memory_mb, disk_mb = map(sum, zip(self.need[:3], *running, strict=True))
        if cpus > most.cpus:
            return "a free processor"
        if memory_mb > most.memory_mb or self.need.memory_mb > _available_mb():
            return "free memory"
        return "free disk" if disk_mb > most.disk_mb else None


def _is_held(folder: Path) -> bool:
    with locks.if_free(folder) as abandoned:
        if abandoned:
            shutil.rmtree(folder, ignore_errors=True)
        return not abandoned and folder.exists()


def _available_mb() -> int:
    import psutil

    return psutil.virtual_memory().available // limits.MIB
