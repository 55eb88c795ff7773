"""From the value of `--agent` to a harness."""

from pathlib import Path

from appliance.errors import AleError
from appliance.harnesses.base import Harness
from appliance.harnesses.nop import Nop
from appliance.harnesses.oracle import Oracle
from appliance.harnesses.script import Script


def choose_harness(agent: str) -> Harness:
    name, _, argument = agent.partition(":")
    match name.lower(), argument:
        case "oracle", "":
            return Oracle()
        case "nop", "":
            return Nop()
        case "script", path if path:
            return Script(Path(path).expanduser())
    raise AleError(f"there is no agent {agent!r}; choose oracle, nop or script:PATH")
