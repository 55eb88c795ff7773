"""`ale regrade`: find the snapshot and the grader, refuse early, and grade again."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from appliance.episode import provenance
from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.regrade import Original, regrade_episode, require_regradable
from appliance.errors import AleError, RefusedError
from appliance.policy.admission import admit
from appliance.records.checks import find_episodes
from appliance.records.events import Listener
from appliance.taskspec.load import load_task
from appliance.taskspec.model import Task

_SUFFIX = "-regrade-"


def locate_episode(reference: Path, runs_dir: Path) -> Path:
    """An episode by its folder, or by its id among the runs in `runs_dir`."""
    by_id = [run / reference.name for run in runs_dir.glob("*/") if (run / reference.name).is_dir()]
    found = by_id if by_id and not reference.exists() else find_episodes(reference)
    if len(found) > 1:
        raise AleError(f"{reference} holds {len(found)} episodes; name one, such as {found[0]}")
    return found[0]


async def regrade(
    engine: Engine, folder: Path, grader: Path | None, passed: Mapping[str, str], listener: Listener
) -> Episode:
    """The new episode is a neighbour of the old one. `grader` is a corrected task folder."""
    original = Original.read(folder, engine.keyring)
    task = load_task(grader, passed) if grader else _as_it_was(original, passed)
    admit(task, engine.policy)
    with engine.snapshots.lease(original.snapshot.digest) as snapshot:
        require_regradable(original, snapshot, task)
        name = snapshot.record.episode_id + _SUFFIX + secrets.token_hex(3)
        beside = folder.resolve().with_name(name)
        episode = Episode(engine, task, original.lock.agent, beside, listener)
        with suppress(asyncio.CancelledError):
            await regrade_episode(episode, original, snapshot)
    return episode


def _as_it_was(original: Original, passed: Mapping[str, str]) -> Task:
    lock = original.lock
    recorded = lock.regrade.grader if lock.regrade else lock.task
    folder = Path(recorded.source.path)
    if not folder.is_dir():
        raise RefusedError(f"the task is no longer at {folder}; say where it is with --task")
    task = load_task(folder, passed)
    if provenance.of_task(task) != recorded:
        raise RefusedError(
            f"{folder} has changed since the episode; to grade with it as it is now, "
            "name it with --task"
        )
    return task
