"""A shell script of the operator's, run as the agent."""

from pathlib import Path

from appliance import digests
from appliance.documents import read_text
from appliance.harnesses.base import FOLDER, Harness, Session
from appliance.taskspec.systems import WINDOWS, as_interpreted, interpreter


class Script(Harness):
    name = "script"
    dialects = ()

    def __init__(self, path: Path) -> None:
        suffix = path.suffix.lower()
        self._name = "agent" + (suffix if suffix in WINDOWS.suffixes else ".sh")
        self._text = as_interpreted(self._name, read_text(path))
        self.integrity = digests.of_bytes(self._text.encode())

    async def act(self, session: Session) -> None:
        await session.put({self._name: self._text, "instruction.md": session.task.instruction})
        variables = {"ALE_TASK_INSTRUCTION_PATH": f"{FOLDER}/instruction.md"}
        script = session.machine.system.native(f"{FOLDER}/{self._name}")
        await session.run(interpreter(script), env=variables)
