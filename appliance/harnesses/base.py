"""What a harness is, and what it is given."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from appliance.records.runlock import AgentAccount, AgentIdentity
from appliance.taskspec.model import Task
from appliance.vm.machine import Exit, Machine


class Session(Protocol):
    """The agent's turn in a machine."""

    @property
    def task(self) -> Task: ...

    @property
    def machine(self) -> Machine: ...

    @property
    def account(self) -> AgentAccount: ...

    async def run(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Exit:
        """Run a command as the agent, logged and under the agent's deadline."""


class Harness(Protocol):
    @property
    def identity(self) -> AgentIdentity: ...

    @property
    def is_reference(self) -> bool:
        """A reference solution's deadline is stretched under emulation. An agent's never is."""

    async def act(self, session: Session) -> None:
        """Do the work. The last command that it runs tells how the agent ended."""
