"""The task's reference solution, run as the agent. A sound task gives it 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from appliance.errors import TaskError
from appliance.harnesses.base import Harness, Session
from appliance.records.runlock import AgentAccount
from appliance.taskspec.model import Stage
from appliance.taskspec.systems import interpreter
from appliance.vm.payload import Owner, Payload


@dataclass(frozen=True)
class Solving:
    payload: Payload
    argv: list[str]
    cwd: str
    variables: Mapping[str, str]

    @classmethod
    def of(cls, stage: Stage, account: AgentAccount) -> Self:
        """ALE's has a folder to itself. Harbor's joins what is in /solution, and is run by path."""
        folder, payload = account.place(stage.folder), Payload()
        payload.add_stage(folder, stage, Owner(account.uid, account.gid))
        if stage.merges:
            argv = ["bash", "-c", f"{folder}/{stage.entry}"]
            return cls(payload, argv, account.workdir, stage.variables)
        return cls(payload, interpreter(stage.entry), folder, stage.variables_in(folder))


class Oracle(Harness):
    name = "oracle"
    dialects = ()
    is_reference = True

    async def act(self, session: Session) -> None:
        if not (stage := session.task.solution):
            raise TaskError("the task has no reference solution")
        solving = Solving.of(stage, session.account)
        await session.machine.put(solving.payload)
        try:
            await session.run(solving.argv, solving.cwd, solving.variables)
        finally:
            if not stage.merges:
                await session.machine.remove(solving.cwd)
