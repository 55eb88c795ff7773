"""A harness that is its maker's own program, run in the machine from a read-only bundle."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from shlex import quote

from appliance.errors import TaskError
from appliance.harnesses.base import DESKTOP_SERVER, FOLDER, Brief, Harness, ModelAccess, Session
from appliance.imaging import recipes
from appliance.network.dialects.base import present
from appliance.records.dialogue import Json
from appliance.taskspec.model import McpServer

SKILLS = f"{FOLDER}/skills"
PROMPT = f"{FOLDER}/prompt.md"
TOKEN_VARIABLE = "ALE_GATEWAY_TOKEN"

PATIENCE_SEC = 1800
"""A program's own timeouts must outlast a long reply, and an outage that the gateway waits out."""
MCP_START_SEC = 120


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: Mapping[str, str]
    files: Mapping[str, str]
    """By their names in FOLDER."""
    stdin: str | None = None


class Program(Harness):
    """It only says how to start. The gateway sees to usage, limits and the trajectory."""

    least_memory_mb = 1024

    def __init__(self) -> None:
        self.version = recipes.bundled_version(self.name)

    def __init_subclass__(cls) -> None:
        cls.bundle = cls.name

    @abstractmethod
    def launch(self, task: Brief, model: ModelAccess) -> Launch: ...

    async def act(self, session: Session) -> None:
        task = session.task
        if task.has_desktop:
            task = replace(task, mcp_servers=(DESKTOP_SERVER, *task.mcp_servers))
        launch = self.launch(task, session.model)
        await session.put({"prompt.md": session.task.instruction, **launch.files})
        if skills := session.task.skills_dir:  # a copy, as programs add their own to the folder
            copying = await session.shell(
                f"cp -RL -- {quote(skills)}/. {SKILLS} && chmod -R u+w {SKILLS}"
            )
            if copying.code:
                raise TaskError(f"environment.skills_dir cannot be read: {copying.text.strip()}")
        env = {TOKEN_VARIABLE: session.model.token, "NO_COLOR": "1", **launch.env}
        await session.run(launch.argv, env=env, stdin=launch.stdin)


def mcp_address(server: McpServer, headers_key: str = "headers") -> Json:
    """The keys that every program's configuration has for an MCP server."""
    if server.url:
        return {"url": server.url} | present(**{headers_key: dict(server.headers)})
    return {"command": server.argv[0], "args": list(server.argv[1:])}


def flag(name: str, value: object) -> list[str]:
    """An option and its value, if it has one."""
    return [name, str(value)] if value else []
