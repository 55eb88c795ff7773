"""A report: the episodes whose signatures hold, ranked; and all that did not count."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from appliance.errors import AleError
from appliance.records import envelope
from appliance.records.checks import check_episode, find_episodes
from appliance.records.keys import PublicKey
from appliance.records.summary import Summary, read_summary, standing
from appliance.reports.standings import Row, as_members, rank
from appliance.runs import manifest
from appliance.taskspec.sets import TaskSet, load_set

_WORTH_PROCESSES = 300
_READERS_PER_CORE = 3
"""Records that are not in memory keep a reader waiting for the disk."""


@dataclass(frozen=True)
class Rejected:
    folder: Path
    problem: str


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    records: list[Summary]
    """Those that stand, with a score or without."""
    folders: dict[tuple[str, str], Path]
    """By run and id."""
    superseded: int
    outside_the_set: int
    missing: int
    unsigned: list[Path]
    rejected: list[Rejected]

    @property
    def exceptions(self) -> list[Summary]:
        return [record for record in self.records if record.reward is None or record.flags]

    def remarks(self) -> Iterator[str]:
        for number, what in (
            (self.superseded, "replaced by a retry or a regrade"),
            (self.outside_the_set, "left out as not of the task set's own tasks and versions"),
            (self.missing, "planned, but not there"),
            (len(self.unsigned), "left out as unsigned: running, or killed"),
            (len(self.rejected), "left out as their signatures do not hold"),
        ):
            if number:
                yield f"records {what}: {number:,}"


def make_report(
    paths: Sequence[Path], trusted: Sequence[PublicKey], task_set: TaskSet | None = None
) -> Report:
    folders = sorted(
        {folder for path in paths for folder in find_episodes(path.resolve())}, key=str
    )
    records, places, unsigned, rejected = {}, {}, [], []
    for folder, found in zip(folders, _verified(folders, trusted), strict=True):
        if isinstance(found, Summary):  # a copy of a folder is no further episode
            records[found.run, found.id], places[found.run, found.id] = found, folder
        elif found is None:
            unsigned.append(folder)
        else:
            rejected.append(Rejected(folder, found))
    runs = {folder.parent for folder in folders}
    sets, planned = context(runs)
    sets |= {task_set.digest: task_set} if task_set else {}
    chosen = as_members(records.values(), task_set) if task_set else list(records.values())
    stand = _private_everywhere(standing(chosen), sets)
    missing = _missing(
        runs - {folder.parent for folder in set(folders) & {path.resolve() for path in paths}},
        records.values(),
    )
    counts = len(chosen) - len(stand), len(records) - len(chosen), missing
    return Report(rank(stand, sets, planned), stand, places, *counts, unsigned, rejected)


def _private_everywhere(records: list[Summary], sets: dict[str, TaskSet]) -> list[Summary]:
    """A private set's task is no less secret for having been run outside the set."""
    names = {record.task for record in records if record.is_private}
    names |= {name for each in sets.values() if each.private for name in each.members}
    return [r._replace(is_private=True) if r.task in names else r for r in records]


def _missing(runs: set[Path], records: Iterable[Summary]) -> int:
    """A run is not signed, so only its plan can show that an episode is not there."""
    planned = set()
    for run in runs:
        with suppress(AleError):
            if described := manifest.read_manifest(run):
                planned |= {slot for slot, _, _ in described.slots()}
    return len(planned - {record.slot for record in records})


def context(runs: set[Path]) -> tuple[dict[str, TaskSet], set[str]]:
    """The runs' task sets, by digest, and the tasks that they planned outside a set."""
    sets, planned = {}, set()
    for run in runs:
        with suppress(AleError):
            if (run / manifest.TASK_SET).exists():
                found = load_set(run / manifest.TASK_SET)
                sets[found.digest] = found
            elif described := manifest.read_manifest(run):
                planned |= {task.name for task in described.tasks}
    return sets, planned


def _verified(folders: list[Path], trusted: Sequence[PublicKey]) -> list[Summary | str | None]:
    read = partial(_read_verified, trusted)
    if len(folders) < _WORTH_PROCESSES:
        return list(map(read, folders))
    with ProcessPoolExecutor(_READERS_PER_CORE * len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(read, folders, chunksize=100))


def _read_verified(trusted: Sequence[PublicKey], folder: Path) -> Summary | str | None:
    """Its summary; or what is wrong with it; or None, if it is not signed."""
    if problems := check_episode(folder, trusted).problems:
        is_signed = (folder / envelope.FILE).exists()
        return f"{problems[0].file}: {problems[0].what}" if is_signed else None
    return read_summary(folder) or "written by a newer release"
