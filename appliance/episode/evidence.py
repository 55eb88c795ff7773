"""The evidence phase: freeze what the agent left. None of it depends on the guest's goodwill."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from appliance.episode import artifacts
from appliance.episode.artifacts import Artifacts
from appliance.episode.episode import Episode
from appliance.episode.provision import Blueprint, TaskMachine, provision
from appliance.episode.stages import Stager
from appliance.errors import GuestError
from appliance.host.threads import in_thread
from appliance.records import trajectory
from appliance.records.result import Failure, Flag
from appliance.records.runlock import AgentAccount, SnapshotIdentity
from appliance.vm.machine import Machine
from appliance.vm.snapshots import DISK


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
    snapshots = episode.engine.snapshots
    alive = await _settle(where.machine)
    if alive is None:
        message = "the guest did not flush its disk, so the snapshot may lack its last writes"
        episode.flag(Flag(code="guest_unresponsive", message=message))

    boot = (await episode.engine.hypervisor(episode.log_build)).boot
    blueprint, with_memory = where.blueprint, retention.keep == "memory"
    snapshot = await episode.held.enter_async_context(
        snapshots.take(
            where.machine,
            episode.id,
            blueprint.image,
            boot,
            blueprint.bundle,
            with_memory=with_memory,
        )
    )
    snapshot.pin(retention.pin)
    episode.note(
        snapshot=SnapshotIdentity(
            digest=snapshot.digest, kept=retention.keep, alive=alive, agent_failure=agent_failure
        )
    )
    episode.save_draft()
    await in_thread(snapshots.enforce_quota)

    # Leftover processes could make the live machine's files differ from the snapshot's.
    disk, quiet = snapshot.folder / DISK, where.machine if alive == [] else None
    found = await read_artifacts(episode, where.blueprint, stager.account, disk, quiet)
    return Work(stager.account, disk, found, where, episode.folder / trajectory.FILE)


async def read_artifacts(
    episode: Episode,
    blueprint: Blueprint,
    account: AgentAccount,
    disk: Path,
    quiet: Machine | None = None,
) -> Artifacts:
    """The artifacts on `disk`: from a `quiet` machine that has it, or else from a new one."""
    folder, found = episode.folder / artifacts.FOLDER, None
    if quiet:
        with suppress(GuestError):
            found = await artifacts.collect(episode, quiet, account.workdir, folder)
    if not found and episode.task.artifacts:
        try:
            reader = await provision(episode, "reader", blueprint, disk)
            found = await artifacts.collect(episode, reader.machine, account.workdir, folder)
            await reader.release()
        except GuestError as error:
            found = artifacts.nothing(folder, f"the agent's disk cannot be read: {error}")
    found = found or artifacts.nothing(folder)
    if found.index.incomplete:
        episode.flag(Flag(code="artifacts_incomplete", message=found.index.incomplete))
    return found


async def _settle(machine: Machine) -> list[str] | None:
    try:
        return await asyncio.wait_for(machine.settle(), machine.channel.patience)
    except (GuestError, TimeoutError):
        return None
