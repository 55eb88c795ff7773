"""The evidence phase: freeze what the agent left. None of it depends on the guest's goodwill."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from appliance.episode import artifacts
from appliance.episode.artifacts import Artifacts, Collector
from appliance.episode.blueprints import Blueprint
from appliance.episode.episode import Episode
from appliance.episode.hooks import run_hooks
from appliance.episode.provision import TaskMachine, provision_on
from appliance.episode.stages import Stager
from appliance.errors import GuestError
from appliance.host.threads import in_thread
from appliance.records.result import Failure, Flag
from appliance.records.runlock import AgentAccount, SnapshotIdentity
from appliance.taskspec.model import MAIN
from appliance.vm.machine import Machine
from appliance.vm.snapshots import Snapshot, Subject


@dataclass(frozen=True)
class Retention:
    keep: Literal["disk", "memory"] = "disk"
    pin: bool = False


@dataclass(frozen=True)
class Work:
    """What a grader can be given."""

    account: AgentAccount
    disk: Path
    artifacts: Artifacts
    live: TaskMachine | None
    trajectory: Path


async def gather(stager: Stager, agent_failure: Failure | None, retention: Retention) -> Work:
    episode, where = stager.episode, stager.where
    await run_hooks(stager)
    alive = await _settle(where.machine)
    if alive is None:
        message = "the guest did not flush its disk, so the snapshot may lack its last writes"
        episode.flag(Flag(code="guest_unresponsive", message=message))
    quiet = where.machine if alive == [] else None
    for name, sidecar in list(where.members.items())[1:]:
        if await _settle(sidecar.machine) != [] and alive is not None:
            alive.append(f"the service {name}")

    with_memory = retention.keep == "memory" or bool(alive and _needs_memory(episode))
    with_memory &= not where.blueprint.environment.gpus  # a GPU's state cannot be saved
    snapshot = await _take(episode, where, with_memory)
    snapshot.pin(retention.pin)
    identity = SnapshotIdentity(
        digest=snapshot.digest,
        kept="memory" if with_memory else "disk",
        alive=alive,
        agent_failure=agent_failure,
    )
    episode.note(snapshot=identity)
    episode.note_step(snapshot=identity, sandbox=stager.account)
    episode.save_draft()
    await in_thread(episode.engine.snapshots.enforce_quota)

    # Leftover processes could make the live machine's files differ from the snapshot's.
    found = await read_artifacts(episode, where.blueprint, stager.account, snapshot, quiet)
    return Work(stager.account, snapshot.part().disk, found, where, episode.step_trajectory)


async def read_artifacts(
    episode: Episode,
    blueprint: Blueprint,
    account: AgentAccount,
    snapshot: Snapshot,
    quiet: Machine | None = None,
) -> Artifacts:
    """Those in a snapshot: from a `quiet` machine that has its disk, or else from new ones."""
    collector = Collector(episode, account.workdir, episode.step_file(artifacts.FOLDER))
    for member in (blueprint, *blueprint.sidecars):
        if not collector.wants(name := member.environment.name):
            continue
        if quiet and name == MAIN:
            with suppress(GuestError):
                await collector.collect(name, quiet)
                continue
        try:
            role = "reader" if name == MAIN else f"reader.{name}"
            plain = replace(member, environment=replace(member.environment, gpus=0))
            reader = await provision_on(episode, role, plain, snapshot.part(name).disk)
            await collector.collect(name, reader.machine)
            await reader.release()
        except GuestError as error:
            collector.incomplete = f"the disk of {name} cannot be read: {error}"
    if collector.incomplete:
        episode.flag(Flag(code="artifacts_incomplete", message=collector.incomplete))
    return collector.finish()


def _needs_memory(episode: Episode) -> bool:
    """The next step goes on from it; and a grader whose connection fails must be run again."""
    grading = episode.step.grading
    is_online = grading.network.mode != "no-network" or grading.environment.container
    return episode.step is not episode.task.steps[-1] or bool(
        grading.mode == "shared" and is_online
    )


async def _take(episode: Episode, where: TaskMachine, with_memory: bool) -> Snapshot:
    subjects = {
        name: Subject(each.machine, each.blueprint.image, each.blueprint.bundle)
        for name, each in where.members.items()
    }
    taking = episode.engine.snapshots.take(subjects, episode.id, with_memory=with_memory)
    episode.snapshots.append(snapshot := await episode.held.enter_async_context(taking))
    return snapshot


async def _settle(machine: Machine) -> list[str] | None:
    try:
        return await asyncio.wait_for(machine.settle(), machine.channel.patience)
    except (GuestError, TimeoutError):
        return None
