"""A shell script of the operator's, run as the agent."""

from pathlib import Path

from appliance import __version__, digests
from appliance.documents import read_text
from appliance.harnesses.base import Session
from appliance.records.runlock import AgentIdentity
from appliance.vm.payload import Payload

_SCRIPT = "/run/ale-agent/agent.sh"
_INSTRUCTION = "/run/ale-agent/instruction.md"


class Script:
    is_reference = False

    def __init__(self, path: Path) -> None:
        self._text = read_text(path)
        integrity = digests.of_bytes(self._text.encode())
        self.identity = AgentIdentity(harness="script", version=__version__, integrity=integrity)

    async def act(self, session: Session) -> None:
        payload = Payload()
        payload.add_text(_SCRIPT, self._text)
        payload.add_text(_INSTRUCTION, session.task.instruction)
        await session.machine.put(payload)
        variables = {"ALE_TASK_INSTRUCTION_PATH": _INSTRUCTION}
        await session.run(["bash", _SCRIPT], session.account.workdir, variables)
