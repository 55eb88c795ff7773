"""A shell script of the operator's, run as the agent."""

from pathlib import Path

from appliance import digests
from appliance.documents import read_text
from appliance.harnesses.base import FOLDER, Harness, Session


class Script(Harness):
    name = "script"
    dialects = ()

    def __init__(self, path: Path) -> None:
        self._text = read_text(path)
        self.integrity = digests.of_bytes(self._text.encode())

    async def act(self, session: Session) -> None:
        await session.put({"agent.sh": self._text, "instruction.md": session.task.instruction})
        variables = {"ALE_TASK_INSTRUCTION_PATH": f"{FOLDER}/instruction.md"}
        await session.run(["bash", f"{FOLDER}/agent.sh"], env=variables)
