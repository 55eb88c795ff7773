"""From the value of `--agent` to a harness: one of ours, an entry point, or `module:Class`."""

import inspect
import pkgutil
import sys
from pathlib import Path

from appliance import digests
from appliance.errors import AleError
from appliance.harnesses.base import ANY_DIALECT, Harness
from appliance.harnesses.script import Script

ENTRY_POINTS = "ale.harnesses"

_SHIPPED = {
    "builtin": "builtin.loop:Builtin",
    "computer-use": "computer_use:ComputerUse",
    "claude-code": "claude_code:ClaudeCode",
    "codex-cli": "codex_cli:CodexCli",
    "grok-build": "grok_build:GrokBuild",
    "openclaw-cli": "openclaw_cli:OpenclawCli",
    "oracle": "oracle:Oracle",
    "nop": "nop:Nop",
}


def find_harness(agent: str) -> Harness:
    name, colon, argument = (agent := agent.strip()).partition(":")
    if name.lower() == Script.name and argument:
        return Script(Path(argument).expanduser())
    if colon:
        sys.path.append(str(Path.cwd()))
        return _of_a_lab(agent)
    if reference := _SHIPPED.get(name.lower()):
        harness: Harness = pkgutil.resolve_name(f"{__package__}.{reference}")()
        return harness
    if reference := _installed().get(name.lower()):
        return _of_a_lab(reference)
    raise AleError(
        f"there is no agent {agent!r}; choose {', '.join(names())}, script:PATH or module:Class"
    )


def names() -> list[str]:
    return list(_SHIPPED | _installed())


def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINTS)}


def _of_a_lab(reference: str) -> Harness:
    try:
        found = pkgutil.resolve_name(reference)
        if not (inspect.isclass(found) and issubclass(found, Harness)):
            raise TypeError("it is not a subclass of appliance.harnesses.base.Harness")
        harness = found()
        if not isinstance(harness.name, str) or harness.name.lower() in (*_SHIPPED, Script.name):
            raise ValueError(
                f"its name, {harness.name!r}, must be text and not that of one of ours"
            )
        if not set(harness.dialects) <= set(ANY_DIALECT):
            raise ValueError(f"its dialects must be a tuple of: {', '.join(ANY_DIALECT)}")
    except Exception as error:  # noqa: BLE001 (importing runs the lab's code)
        raise AleError(f"the harness {reference} cannot be used: {error}") from None
    harness.integrity = digests.of_file(Path(inspect.getfile(found)))
    return harness
