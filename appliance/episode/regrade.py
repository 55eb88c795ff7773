"""Grade an episode's snapshot again, as a new episode that points at the first."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from appliance import digests
from appliance.documents import read_record
from appliance.episode import provenance
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work, read_artifacts
from appliance.episode.provision import Blueprint, TaskMachine, provision, with_verifier
from appliance.episode.verify import verify
from appliance.errors import HostError, RefusedError
from appliance.host.threads import in_thread
from appliance.records import runlock, trajectory
from appliance.records.checks import check_episode
from appliance.records.keys import Keyring
from appliance.records.runlock import AgentAccount, Regrade, RunLock, Size, SnapshotIdentity
from appliance.taskspec.model import Task
from appliance.vm.launcher import Origin
from appliance.vm.snapshots import DISK, MEMORY, SavedMemory, Snapshot


@dataclass(frozen=True)
class Original:
    """A signed episode that got as far as its snapshot."""

    lock: RunLock
    lock_digest: str
    snapshot: SnapshotIdentity
    account: AgentAccount
    size: Size
    folder: Path

    @classmethod
    def read(cls, folder: Path, keyring: Keyring) -> Self:
        if problems := check_episode(folder, keyring.trusted()).problems:
            raise RefusedError(f"{folder} does not verify: {problems[0].file}: {problems[0].what}")
        lock = read_record(folder / runlock.FILE, RunLock)
        if not (lock.snapshot and lock.sandbox and lock.resources):
            raise RefusedError(f"{lock.episode_id} ended before its snapshot; run it again")
        digest = digests.of_file(folder / runlock.FILE)
        return cls(lock, digest, lock.snapshot, lock.sandbox, lock.resources.effective, folder)


def require_regradable(original: Original, snapshot: Snapshot, task: Task) -> None:
    lock, alive = original.lock, original.snapshot.alive
    if task.name != lock.task.name:
        raise RefusedError(f"the episode is of {lock.task.name}, and the grader of {task.name}")
    same_image = task.environment.image.digest == lock.task.environment_digest
    if task.verify_mode != "separate" and not same_image:
        raise RefusedError(
            f"the task's image has changed, but {task.verify_mode} verification grades in the "
            "image that the agent used; restore environment/, or run the task again"
        )
    if task.verify_mode == "shared" and alive != [] and not _usable_memory(snapshot):
        what = ", ".join(alive) if alive else "unknown, as the guest did not answer"
        why = (
            "its memory was saved by another version of QEMU or the appliance"
            if snapshot.record.memory
            else "its memory was not kept (`ale run --keep memory` keeps it)"
        )
        raise RefusedError(
            f"the grade could depend on what was running when the agent stopped ({what}): "
            f"the grader shares the agent's machine, and {why}"
        )


async def regrade_episode(episode: Episode, original: Original, snapshot: Snapshot) -> None:
    phase, first = episode.events.during, original.lock
    grader = provenance.of_task(episode.task)
    episode.note(
        regrade=Regrade(
            episode_id=first.episode_id, lock_digest=original.lock_digest, grader=grader
        ),
        **{
            name: getattr(first, name)
            for name in (
                "task",
                "image",
                "resources",
                "sandbox",
                "snapshot",
                "bundle",
                "gateway",
                "termination",
                "networks",
                "interventions",
                "slot",
                "task_set",
            )
        },
    )
    async with episode.signed():
        episode.outcome.failure = original.snapshot.agent_failure
        with phase("provision"):
            told = await in_thread(trajectory.copy, original.folder, episode.folder)
            await in_thread(snapshot.require_intact)
            solver = _solver(episode, original, snapshot)
            blueprints = await with_verifier(episode, solver)
            live = await _resume(episode, solver, snapshot)

        with phase("evidence"):
            disk = snapshot.folder / DISK
            found = await read_artifacts(episode, solver, original.account, disk)

        with phase("verify"):
            work = Work(original.account, disk, found, live, told)
            episode.outcome.verdict = await verify(episode, blueprints, work)


async def reopen(episode: Episode, original: Original, snapshot: Snapshot) -> TaskMachine:
    """A new machine as the agent left its own: with its processes too, if those were kept."""
    solver = _solver(episode, original, snapshot)
    live = await _resume(episode, solver, snapshot)
    return live or await provision(episode, "reader", solver, snapshot.folder / DISK)


def _solver(episode: Episode, original: Original, snapshot: Snapshot) -> Blueprint:
    image = episode.held.enter_context(episode.engine.library.lease(snapshot.record.image))
    if provenance.of_image(image) != original.lock.image:
        raise HostError(
            f"image {digests.short(image.key)} was rebuilt since the snapshot was taken"
        )
    return Blueprint(replace(episode.task.environment, **original.size.model_dump()), image)


def _usable_memory(snapshot: Snapshot) -> SavedMemory | None:
    memory = snapshot.record.memory
    return memory if memory and memory.fits_this_host else None


async def _resume(episode: Episode, solver: Blueprint, snapshot: Snapshot) -> TaskMachine | None:
    """The agent's machine with its processes running again, if a shared grader can have that."""
    memory = _usable_memory(snapshot)
    if not memory or episode.task.verify_mode != "shared":
        return None
    boot = episode.held.enter_context(episode.engine.library.lease(memory.boot_image))
    if memory.bundle:
        bundle = episode.held.enter_context(episode.engine.library.lease(memory.bundle))
        solver = replace(solver, bundle=bundle)
    saved = Origin(boot, memory.shape, state=snapshot.folder / MEMORY)
    return await provision(episode, "verifier", solver, snapshot.folder / DISK, saved)
