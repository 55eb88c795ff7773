"""The task's reference solution, run as the agent. A sound task gives it 1."""

from appliance.harnesses.base import Harness, Session
from appliance.vm.payload import Owner, Payload


class Oracle(Harness):
    name = "oracle"
    dialects = ()
    is_reference = True

    async def act(self, session: Session) -> None:
        stage, account = session.task.solution, session.account
        folder = f"{account.home}/.ale-solution"
        payload = Payload()
        payload.add_stage(folder, stage, Owner(account.uid, account.gid))
        await session.machine.put(payload)
        variables = {**stage.variables, "ALE_STAGE_DIR": folder}
        try:
            await session.run(["bash", stage.entry], folder, variables)
        finally:
            await session.machine.remove(folder)
