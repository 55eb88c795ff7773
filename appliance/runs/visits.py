"""Let an operator into a machine: a fork of a snapshot, a task after setup, or a live one."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING

from appliance.episode import equipment
from appliance.episode.blueprints import build_blueprint
from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.networks import networked
from appliance.episode.provision import provision
from appliance.episode.regrade import Original, reopen
from appliance.episode.setup import set_up
from appliance.episode.stages import Stager
from appliance.harnesses.agent import Agent
from appliance.harnesses.nop import Nop
from appliance.host.pipes import Pipe, SocketPipe, splice
from appliance.host.state import State
from appliance.policy.admission import admit
from appliance.policy.model import Policy
from appliance.records.events import Listener
from appliance.taskspec.model import Task
from appliance.vm import ssh

if TYPE_CHECKING:
    from appliance.runs.shell import Visit


async def visit_fork(
    state: State,
    policy: Policy,
    place: Task | Path,
    user: str | None,
    errand: Callable[["Visit"], int],
    progress: Callable[[], AbstractContextManager[Listener]],
    stand_ins: bool = False,
) -> int:
    """Run `errand` in a machine that is then thrown away. `place` is a task, or an episode."""
    from appliance.runs.shell import enter, one_time_key  # paramiko is slow to load

    key, (ours, theirs) = one_time_key(), socket.socketpair()

    def go_in() -> int:
        with theirs, enter(theirs, key, user) as visit:
            return errand(visit)

    async with (
        Engine(state, policy, allows_stand_ins=stand_ins) as engine,
        AsyncExitStack() as stack,
    ):
        with progress() as listener:
            opening = (
                _fork_of_snapshot(engine, place, listener)
                if isinstance(place, Path)
                else _task_after_setup(engine, place, listener)
            )
            stager = await stack.enter_async_context(opening)
        visitor = asyncio.ensure_future(asyncio.to_thread(go_in))
        try:
            with closing(SocketPipe(*await asyncio.open_unix_connection(sock=ours))) as pipe:
                await receive_visitor(stager, key.get_base64(), pipe)
        finally:
            await asyncio.gather(visitor, return_exceptions=True)
        return visitor.result()


async def receive_visitor(stager: Stager, key: str, visitor: Pipe) -> None:
    """Tell the visitor, in one line, whom to expect; then carry SSH between the two."""
    if stager.where.machine.system.os == "windows":
        refusal = {"error": "there is no shell on Windows; `ale vnc --control` has its screen"}
        await visitor.write(f"{json.dumps(refusal)}\n".encode())
        return
    env = stager.environment({})
    env["ALE_PATH"] = env.get("PATH", "")  # the server sets a PATH of its own
    async with ssh.open_door(stager.where.machine, key, env) as door:
        greeting = {"host_key": door.host_key, "user": stager.account.user}
        await visitor.write(
            f"{json.dumps(greeting | {'workdir': stager.account.workdir})}\n".encode()
        )
        await splice(visitor, door.pipe)


@asynccontextmanager
async def _task_after_setup(
    engine: Engine, task: Task, listener: Listener
) -> AsyncIterator[Stager]:
    """As the agent would find it, with the agent's network."""
    admit(task, engine.policy)
    equipment.require_available(task, engine)
    async with unrecorded(engine, task, listener) as episode:
        with episode.events.during("provision"):
            where = await provision(
                episode, "solver", await build_blueprint(episode, task.environment)
            )
        with episode.events.during("setup"):
            stager = await set_up(episode, where)
        async with networked(stager, "agent", episode.step.agent_network) as online:
            yield online


@asynccontextmanager
async def _fork_of_snapshot(
    engine: Engine, folder: Path, listener: Listener
) -> AsyncIterator[Stager]:
    """With no network: what the agent left may start running again."""
    original = Original.read(folder, engine.keyring)
    with engine.snapshots.lease(original.last.snapshot.digest) as snapshot:
        task = Task.outline(original.lock.task.name)  # its folder may be gone
        async with unrecorded(engine, task, listener) as episode:
            with episode.events.during("provision"):
                where = await reopen(episode, original, snapshot)
            yield Stager(episode, where, original.last.account)


@asynccontextmanager
async def unrecorded(engine: Engine, task: Task, listener: Listener) -> AsyncIterator[Episode]:
    with engine.state.workspace.directory() as folder:
        episode = Episode(engine, task, Agent(Nop()).identity, folder, listener)
        async with episode.held:
            yield episode
