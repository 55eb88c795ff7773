"""The agent phase. However the agent ends, its work goes on to be graded."""

from collections.abc import Mapping, Sequence

from appliance.episode.stages import StageExit, Stager
from appliance.errors import GuestError, TaskError
from appliance.harnesses.base import Harness
from appliance.records.result import Failure, Status
from appliance.vm.machine import Exit


class _Session:
    def __init__(self, stager: Stager, deadline_sec: float) -> None:
        self.task = stager.episode.task
        self.machine = stager.where.machine
        self.account = stager.account
        self.last: StageExit | None = None
        self.has_begun = False
        self._stager = stager
        self._deadline_sec = deadline_sec

    async def run(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Exit:
        self.has_begun = True
        user, deadline = self.account.user, self._deadline_sec
        self.last = await self._stager.run(
            "agent", argv, user=user, cwd=cwd, variables=env, deadline_sec=deadline
        )
        return self.last


async def let_act(harness: Harness, stager: Stager) -> Failure | None:
    """How the agent failed, or None if it stopped by itself."""
    episode = stager.episode
    allowed = episode.task.agent_timeout_sec
    session = _Session(stager, episode.deadline("agent", allowed, scaled=harness.is_reference))
    try:
        await harness.act(session)
    except GuestError as error:
        if not session.has_begun:
            raise TaskError(f"the agent could not be started: {error}") from None
        return _failed(Status.AGENT_ERROR, "MachineWrecked", f"while the agent ran, {error}")
    if not (ending := session.last) or ending.succeeded:
        return None
    if ending.timed_out:
        return _failed(Status.TIMEOUT, "AgentTimeout", ending.explain("the agent"))
    return _failed(Status.AGENT_ERROR, "AgentFailed", ending.explain("the agent"))


def _failed(status: Status, kind: str, message: str) -> Failure:
    return Failure(status=status, error_type=kind, message=message, phase="agent")
