"""The setup phase: find the agent's account, start the environment, and prepare the step."""

from collections.abc import Iterator
from contextlib import contextmanager

from appliance.episode import scripted
from appliance.episode.containers import start_containers
from appliance.episode.episode import Episode
from appliance.episode.health import await_health
from appliance.episode.networks import networked
from appliance.episode.provision import TaskMachine
from appliance.episode.stages import Stager
from appliance.errors import GuestError, RefusedError, TaskError
from appliance.policy.admission import no_root
from appliance.records.runlock import AgentAccount
from appliance.taskspec.model import DEFAULT_ACCOUNT, Network, Step
from appliance.taskspec.systems import interpreter
from appliance.vm.payload import Owner, Payload

_LOGS = {"/logs": 0o755} | {f"/logs/{name}": 0o777 for name in ("agent", "verifier", "artifacts")}


async def set_up(
    episode: Episode, where: TaskMachine, log: str = "setup", *, is_new: bool = True
) -> Stager:
    stager = Stager(episode, where, await agent_account(episode, episode.step, where))
    if is_new:
        await start(stager, log)
    await prepare(stager, episode.step, log)
    return stager


async def start(stager: Stager, log: str) -> None:
    """Bring a new machine to where its container would be, once that is up."""
    environment, account = stager.where.blueprint.environment, stager.account
    with _blaming_the_task():
        for where in stager.where.members.values():
            await _furnish(stager, where)
        if not environment.container:
            await _grant_sudo(stager)
            await start_containers(stager, log)
            return
        await stager.where.machine.make_folders(_LOGS | {account.workdir: 0o755})
        async with networked(stager, "setup", _network(stager)) as online:
            await start_containers(online, log)
            if check := environment.healthcheck:
                await await_health(online, check, account.login, account.workdir, log)


async def prepare(stager: Stager, step: Step, log: str) -> None:
    """ALE's setup is root's. Harbor's is the agent's own, in its working directory."""
    episode, account, machine = stager.episode, stager.account, stager.where.machine
    is_agents = bool(stager.where.blueprint.environment.container)
    payload, stage = Payload(), step.setup
    if episode.task.script:
        with _blaming_the_task():
            async with networked(stager, "setup", _network(stager, step)) as online:
                await scripted.start(online, log)
        return
    if step.name:
        payload.replace("/logs/agent")
        payload.add_directory("/logs/agent", 0o777)
    elif stage:
        payload.add_directory(machine.system.root_only, 0o700)
    else:
        return
    if stage:
        owner = Owner(account.uid, account.gid) if is_agents else Owner()
        payload.add_stage(account.place(stage.folder), stage, owner)
    with _blaming_the_task():
        await machine.put(payload)
        async with networked(stager, "setup", _network(stager, step)) as online:
            if stage and stage.entry in stage.files:
                most = min(step.setup_timeout_sec, episode.engine.policy.rules.time.setup_sec)
                ending = await online.run(
                    log,
                    interpreter(stage.entry),
                    user=account.login if is_agents else "root",
                    cwd=(folder := account.place(stage.folder)),
                    variables=stage.variables_in(folder),
                    deadline_sec=episode.deadline("setup", most),
                )
                if not ending.succeeded:
                    raise TaskError(ending.explain(stage.entry))
            if check := step.healthcheck:
                await await_health(online, check, account.login, account.workdir, log)


async def agent_account(episode: Episode, step: Step, where: TaskMachine) -> AgentAccount:
    """The task's, else the image's USER. Outside a container, `user` takes the place of root."""
    blueprint = where.blueprint
    usual, is_container = blueprint.user, bool(blueprint.environment.container)
    if not is_container and (usual := usual.partition(":")[0]) in ("root", "0"):
        usual = DEFAULT_ACCOUNT
    if not (found := await where.machine.account(name := step.agent_user or usual)):
        raise TaskError(f"the image has no account {name!r}; add it, or change agent.user")
    may_be_root = episode.task.form in episode.engine.policy.rules.agent.root
    if not (found.uid or may_be_root):
        raise RefusedError(f"the agent's account, {name!r}, has uid 0: {no_root(episode.task)}")
    workdir = blueprint.image.record.config.workdir or found.home
    return AgentAccount(
        user=found.name,
        uid=found.uid,
        gid=found.gid,
        home=found.home,
        workdir=(blueprint.environment.workdir or blueprint.workdir) if is_container else workdir,
        sudo=may_be_root and bool(found.uid) and (is_container or step.agent_sudo),
    )


async def _furnish(stager: Stager, where: TaskMachine) -> None:
    environment, account = where.blueprint.environment, stager.account
    if environment.container and environment.container.workdir:
        await where.machine.make_folders({environment.container.workdir: 0o755})
    if environment.files:
        payload = Payload()
        for folder, tree in environment.files.items():
            owner = Owner() if folder.startswith("/") else Owner(account.uid, account.gid)
            payload.merge_tree(account.place(folder), tree, owner)
        await where.machine.put(payload)


async def _grant_sudo(stager: Stager) -> None:
    if stager.account.sudo and stager.where.machine.system.os == "linux":
        if (
            await stager.where.machine.run(stager.command(["sudo", "-V"], "root", "/", {}, 600))
        ).code:
            raise TaskError("the task asks for sudo, and its image has no such program")
        payload = Payload()
        payload.add_text(
            "/etc/sudoers.d/ale", f"#{stager.account.uid} ALL=(ALL) NOPASSWD:SETENV: ALL\n", 0o440
        )
        await stager.where.machine.put(payload)


def _network(stager: Stager, step: Step | None = None) -> Network:
    environment, episode = stager.where.blueprint.environment, stager.episode
    allowed = Network(episode.engine.policy.rules.network.setup)
    if not environment.container or allowed.mode == "no-network":
        return allowed
    # What an earlier step's agent left running must gain nothing.
    is_later = step and step is not episode.task.steps[0]
    return step.agent_network if step and is_later else environment.network


@contextmanager
def _blaming_the_task() -> Iterator[None]:
    try:
        yield
    except GuestError as error:
        raise TaskError(f"setup failed: {error}") from None
