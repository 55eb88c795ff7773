"""`ale regrade`: find the snapshot and the grader, refuse early, and grade again."""

import asyncio
import secrets
from collections.abc import Coroutine, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from appliance.episode import provenance
from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.regrade import Original, regrade_episode, require_regradable
from appliance.errors import RefusedError
from appliance.policy.admission import admit
from appliance.records.events import Listener
from appliance.taskspec.load import load_task, split_variants
from appliance.taskspec.model import Task

_SUFFIX = "-regrade-"


async def regrade(
    engine: Engine, folder: Path, grader: Path | None, passed: Mapping[str, str], listener: Listener
) -> Episode:
    """The new episode is a neighbour of the old one. `grader` is a corrected task folder."""
    task = (
        load_task(grader, passed)
        if grader
        else _as_it_was(Original.read(folder, engine.keyring), passed)
    )
    admit(task, engine.policy)
    with ExitStack() as held:
        episode, work = prepare(engine, folder, task, listener, held)
        with suppress(asyncio.CancelledError):
            await work
    return episode


def prepare(
    engine: Engine, folder: Path, task: Task, listener: Listener, held: ExitStack
) -> tuple[Episode, Coroutine[None, None, None]]:
    """The new episode and the work of it, or a refusal. `held` keeps the snapshot meanwhile."""
    original = Original.read(folder, engine.keyring)
    snapshots = {
        step: held.enter_context(engine.snapshots.lease(turn.snapshot.digest))
        for step, turn in original.turns.items()
    }
    require_regradable(original, snapshots, task)
    name = next(iter(snapshots.values())).record.episode_id + _SUFFIX + secrets.token_hex(3)
    episode = Episode(engine, task, original.lock.agent, folder.resolve().with_name(name), listener)
    return episode, regrade_episode(episode, original, snapshots)


def _as_it_was(original: Original, passed: Mapping[str, str]) -> Task:
    lock = original.lock
    recorded = lock.regrade.grader if lock.regrade else lock.task
    folder = Path(recorded.source.path)
    if not split_variants(folder)[0].is_dir():
        raise RefusedError(f"the task is no longer at {folder}; say where it is with --task")
    task = load_task(folder, passed)
    if provenance.of_task(task) != recorded:
        raise RefusedError(
            f"{folder} has changed since the episode; to grade with it as it is now, "
            "name it with --task"
        )
    return task
