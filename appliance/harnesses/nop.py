"""The agent that does nothing. A sound task gives it 0."""

from appliance.harnesses.base import Harness, Session


class Nop(Harness):
    name = "nop"
    dialects = ()

    async def act(self, session: Session) -> None:
        pass
