"""The task as the engine sees it, whatever form it was written in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from appliance import digests
from appliance.documents import read_text
from appliance.taskspec.tree import Tree

VerifyMode = Literal["shared", "separate", "snapshot"]
NetworkMode = Literal["no-network", "allowlist", "public"]

ASSET_FOLDERS = ("environment/assets", "solution/assets", "tests/assets")


@dataclass(frozen=True)
class ImageSource:
    """A build context with a Dockerfile, or the name of a ready-made image."""

    context: Tree = field(default_factory=Tree)
    reference: str | None = None
    timeout_sec: float = 3600

    @cached_property
    def digest(self) -> str:
        return digests.of_value(self.reference) if self.reference else self.context.digest()


@dataclass(frozen=True)
class Environment:
    """A machine that a task asks for."""

    key: str
    """The manifest's table that asks for it, for messages."""
    image: ImageSource
    cpus: int
    memory_mb: int
    storage_mb: int | None
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Stage:
    """A folder that is in the machine only from its turn on, and the script that starts it."""

    files: Tree
    entry: str
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def script(self) -> str:
        """The entry script as bash can run it, even if it was saved on Windows."""
        entry = self.files[self.entry]
        entry.require_unchanged()
        return read_text(entry.source)


@dataclass(frozen=True)
class Artifact:
    """A path or glob whose files are the agent's work."""

    source: str
    exclude: tuple[str, ...] = ()


@dataclass(frozen=True)
class Network:
    mode: NetworkMode = "no-network"
    allowed_hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class McpServer:
    """A program to start in the machine, or the URL of one that speaks streamable HTTP."""

    name: str
    argv: tuple[str, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    files: Tree
    spec_hash: str
    labels: dict[str, list[str]]
    """Its platforms, stages and domains, by which reports are broken down."""
    instruction: str
    environment: Environment
    setup: Stage | None
    solution: Stage
    tests: Stage
    agent_user: str | None
    agent_timeout_sec: float
    agent_network: Network
    mcp_servers: tuple[McpServer, ...]
    skills_dir: str | None
    artifacts: tuple[Artifact, ...]
    verify_mode: VerifyMode
    verify_environment: Environment
    verify_timeout_sec: float
    verify_network: Network
    needs: Mapping[str, str]
    """What the task wants beyond a plain machine, by the manifest key that asks for it."""

    @classmethod
    def outline(cls, name: str) -> "Task":
        """A task with nothing in it but a name."""
        machine, stage = (
            Environment("environment", ImageSource(), 1, 0, None, {}),
            Stage(Tree(), ""),
        )
        return cls(
            name=name,
            folder=Path(),
            files=Tree(),
            spec_hash="",
            labels={},
            instruction="",
            environment=machine,
            setup=None,
            solution=stage,
            tests=stage,
            agent_user=None,
            agent_timeout_sec=0,
            agent_network=Network(),
            mcp_servers=(),
            skills_dir=None,
            artifacts=(),
            verify_mode="shared",
            verify_environment=machine,
            verify_timeout_sec=0,
            verify_network=Network(),
            needs={},
        )

    @cached_property
    def content_digest(self) -> str:
        return self.files.without(*ASSET_FOLDERS).digest()

    @cached_property
    def assets_digest(self) -> str | None:
        """ALE leaves bulk data out of the content digest; it still decides scores."""
        folders = tuple(f"{folder}/" for folder in ASSET_FOLDERS)
        assets = Tree({name: e for name, e in self.files.items() if name.startswith(folders)})
        return assets.digest() if assets else None
