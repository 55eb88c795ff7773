"""The setup phase: find the agent's account, and run the task's own preparation as root."""

from appliance.episode.episode import Episode
from appliance.episode.networks import networked
from appliance.episode.provision import TaskMachine
from appliance.episode.stages import ROOT_ONLY, Stager
from appliance.errors import GuestError, RefusedError, TaskError
from appliance.records.runlock import AgentAccount
from appliance.taskspec.model import Network
from appliance.vm.payload import Payload

DEFAULT_ACCOUNT = "user"
_FOLDER = f"{ROOT_ONLY}/setup"


async def set_up(episode: Episode, where: TaskMachine, log: str = "setup") -> Stager:
    stager = Stager(episode, where, await _agent_account(episode, where))
    if not (stage := episode.task.setup):
        return stager
    rules = episode.engine.policy.rules
    deadline = episode.deadline("setup", rules.time.setup_sec)
    payload = Payload()
    payload.add_directory(ROOT_ONLY, 0o700)
    payload.add_stage(_FOLDER, stage)
    try:
        await where.machine.put(payload)
        async with networked(stager, "setup", Network(rules.network.setup)) as online:
            ending = await online.run(
                log,
                ["bash", stage.entry],
                user="root",
                cwd=_FOLDER,
                variables={"ALE_STAGE_DIR": _FOLDER},
                deadline_sec=deadline,
            )
    except GuestError as error:
        raise TaskError(f"setup failed: {error}") from None
    if not ending.succeeded:
        raise TaskError(ending.explain(stage.entry))
    return stager


async def _agent_account(episode: Episode, where: TaskMachine) -> AgentAccount:
    """The task's `agent.user`, else the image's USER unless that is root, else `user`."""
    config = where.blueprint.image.record.config
    from_image = (config.user or "root").partition(":")[0]
    fallback = DEFAULT_ACCOUNT if from_image in ("root", "0") else from_image
    name = episode.task.agent_user or fallback
    if not (found := await where.machine.account(name)):
        raise TaskError(f"the image has no account {name!r}; add it, or change agent.user")
    if not found.uid:
        raise RefusedError(f"agent.user: {name!r} has uid 0, and an agent may not be root")
    workdir = config.workdir or found.home
    return AgentAccount(
        user=found.name, uid=found.uid, gid=found.gid, home=found.home, workdir=workdir
    )
