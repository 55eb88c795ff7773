"""Grade an episode's snapshots again, as a new episode that points at the first."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from appliance import digests
from appliance.episode import provenance, steps
from appliance.episode.blueprints import Blueprint, with_verifier
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work, read_artifacts
from appliance.episode.provision import TaskMachine, provision
from appliance.episode.verdict import Verdict
from appliance.episode.verify import verify
from appliance.errors import GuestError, HostError, RefusedError, TaskError
from appliance.host.threads import in_thread
from appliance.imaging.image import Image
from appliance.records import runlock, trajectory
from appliance.records.checks import check_episode
from appliance.records.keys import Keyring
from appliance.records.runlock import AgentAccount, Regrade, Resources, RunLock, SnapshotIdentity
from appliance.records.stored import Stored
from appliance.taskspec.model import Step, Task
from appliance.vm.snapshots import Snapshot

_CARRIED_OVER = (
    *("task", "image", "resources", "sandbox", "snapshot", "bundle", "gateway", "termination"),
    *("networks", "interventions", "slot", "task_set", "allows_stand_ins"),
)


@dataclass(frozen=True)
class Turn:
    """How the agent left one step."""

    snapshot: SnapshotIdentity
    account: AgentAccount


@dataclass(frozen=True)
class Original:
    """A signed episode that got as far as its snapshot."""

    lock: RunLock
    lock_digest: str
    turns: dict[str | None, Turn]
    resources: Resources
    folder: Path

    @classmethod
    def read(cls, folder: Path, keyring: Keyring) -> Self:
        if problems := check_episode(folder, keyring.trusted()).problems:
            raise RefusedError(f"{folder} does not verify: {problems[0].file}: {problems[0].what}")
        lock = Stored(folder).lock
        if not (lock.snapshot and lock.sandbox and lock.resources):
            raise RefusedError(f"{lock.episode_id} ended before its snapshot; run it again")
        turns: dict[str | None, Turn] = {
            step.name: Turn(step.snapshot, step.sandbox)
            for step in lock.steps
            if step.snapshot and step.sandbox
        }
        turns = turns or {None: Turn(lock.snapshot, lock.sandbox)}
        return cls(lock, digests.of_file(folder / runlock.FILE), turns, lock.resources, folder)

    @property
    def last(self) -> Turn:
        return list(self.turns.values())[-1]


def require_regradable(
    original: Original, snapshots: dict[str | None, Snapshot], task: Task
) -> None:
    lock, names = original.lock, [step.name for step in task.steps]
    if task.name != lock.task.name:
        raise RefusedError(f"the episode is of {lock.task.name}, and the grader of {task.name}")
    if names[: len(snapshots)] != list(snapshots):
        raise RefusedError("the task's steps have changed; restore them, or run the task again")
    if len(names) > len(snapshots) and not Stored(original.folder).result.rewards:
        raise RefusedError(f"{lock.episode_id} broke off before its last step; run it again")
    for step, (name, snapshot) in zip(task.steps, snapshots.items(), strict=False):
        if {each.name for each in task.environment.sidecars} != snapshot.record.sidecars.keys():
            raise RefusedError("the task's services have changed; restore them, or run it again")
        is_same_image = task.environment.image.digest == lock.task.environment_digest
        _require_gradable(step, original.turns[name].snapshot.alive, snapshot, is_same_image)


def _require_gradable(
    step: Step, alive: list[str] | None, snapshot: Snapshot, is_same_image: bool
) -> None:
    mode, memory = step.grading.mode, snapshot.record.memory
    if mode != "separate" and not is_same_image:
        raise RefusedError(
            f"the task's image has changed, but {mode} verification grades in the "
            "image that the agent used; restore environment/, or run the task again"
        )
    if mode == "shared" and alive != [] and not (memory and memory.fits_this_host):
        what = ", ".join(alive) if alive else "unknown, as the guest did not answer"
        why = (
            "its memory was saved by another version of QEMU or the appliance"
            if memory
            else "its memory was not kept (`ale run --keep memory` keeps it)"
        )
        raise RefusedError(
            f"the grade could depend on what was running when the agent stopped ({what}): "
            f"the grader shares the agent's machine, and {why}"
        )


async def regrade_episode(
    episode: Episode, original: Original, snapshots: dict[str | None, Snapshot]
) -> None:
    first, grader = original.lock, provenance.of_task(episode.task)
    episode.snapshots += snapshots.values()
    episode.note(
        regrade=Regrade(
            episode_id=first.episode_id, lock_digest=original.lock_digest, grader=grader
        ),
        **{name: getattr(first, name) for name in _CARRIED_OVER},
    )
    async with episode.signed():
        await in_thread(trajectory.copy, original.folder, episode.folder)
        with steps.of(episode) as turns:
            for step in turns:
                turns.conclude(await _regrade_step(episode, original, snapshots.get(step.name)))
        for snapshot in episode.snapshots:
            snapshot.await_regrade(False)


async def _regrade_step(episode: Episode, original: Original, snapshot: Snapshot | None) -> Verdict:
    phase, name = episode.events.during, episode.step.name
    with phase("provision"):
        if not snapshot:
            if name in [step.name for step in original.lock.steps]:
                raise TaskError("it did not start when the agent ran")
            raise RefusedError(f"by this grade the agent goes on to {name}, which it never ran")
        turn = original.turns[name]
        episode.note_step(snapshot=turn.snapshot, sandbox=turn.account)
        episode.outcome.failure = episode.outcome.failure or turn.snapshot.agent_failure
        await in_thread(snapshot.require_intact)
        solver = _solver(episode, original, snapshot)
        blueprints, live = await with_verifier(episode, solver), None
        if episode.step.grading.mode == "shared":
            with suppress(GuestError):  # grading finds that out again, and knows whom to blame
                live = await provision(episode, "verifier", solver, snapshot)

    with phase("evidence"):
        found = await read_artifacts(episode, solver, turn.account, snapshot)

    with phase("verify"):
        work = Work(turn.account, snapshot.part().disk, found, live, episode.step_trajectory)
        return await verify(episode, blueprints, work)


async def reopen(episode: Episode, original: Original, snapshot: Snapshot) -> TaskMachine:
    """A new machine as the agent left its own: with its processes too, if those were kept."""
    return await provision(episode, "reader", _solver(episode, original, snapshot), snapshot)


def _solver(episode: Episode, original: Original, snapshot: Snapshot) -> Blueprint:
    def image(key: str) -> Image:
        found = episode.held.enter_context(episode.engine.library.lease(key))
        used = [original.lock.image, *(machine.image for machine in original.lock.machines)]
        then = {each.input_identity: each.prepared_identity for each in filter(None, used)}
        if then.get(digests.PREFIX + key, found.record.digest) != found.record.digest:
            raise HostError(f"image {digests.short(key)} was rebuilt since the snapshot was taken")
        return found

    size = original.resources.requested.model_dump()
    size["storage_mb"] = original.resources.effective.storage_mb
    environment = replace(episode.task.environment, **size)
    sidecars = tuple(
        Blueprint(each, image(snapshot.record.sidecars[each.name].image))
        for each in environment.sidecars
    )
    return Blueprint(environment, image(snapshot.record.image), sidecars)
