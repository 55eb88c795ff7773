"""The agent that does nothing. A sound task gives it 0."""

from appliance import __version__
from appliance.harnesses.base import Session
from appliance.records.runlock import AgentIdentity


class Nop:
    identity = AgentIdentity(harness="nop", version=__version__)
    is_reference = False

    async def act(self, session: Session) -> None:
        pass
