"""The keys of an ALE `task.toml`."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from appliance.documents import Table
from appliance.taskspec.hosts import HostEntry
from appliance.taskspec.model import Network, NetworkMode, VerifyMode


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} {problem}")
        return value

    return AfterValidator(check)


def _artifact_path(value: str) -> str:
    path = PurePosixPath(value)
    if ".." in path.parts or not path.name or "\0" in value or value.startswith("//"):
        raise ValueError(f"{value!r} must name a file, folder or glob below /, without '..'")
    if path.parts[:2] in (("/", "dev"), ("/", "proc"), ("/", "sys")):
        raise ValueError(f"{value!r} is not on the machine's disk")
    return str(path)


NAME_PART = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"
_AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_OrPath = BeforeValidator(lambda value: {"source": value} if isinstance(value, str) else value)

TaskName = Annotated[
    str, _matching(f"{NAME_PART}/{NAME_PART}", "must be org/name, in letters, digits and ._-")
]
ImageName = Annotated[str, _matching(r"\w[\w./:@-]*", "is not the name of an image")]
Account = Annotated[str, _matching(r"[\w][\w.-]*", "is not the name of an account")]
VariableName = Annotated[
    str, _matching(r"(?!ALE_)[A-Za-z_]\w*", "is not a variable's name, or has the prefix ALE_")
]
Variables = dict[VariableName, Annotated[str, _matching(r"[^\0]*", "holds a NUL character")]]
Seconds = Annotated[float, Field(gt=0)]


class Author(Table):
    name: str
    email: str | None = None


class Identity(Table):
    name: TaskName
    description: str = ""
    version: str = ""
    authors: list[Author] = []
    keywords: list[str] = []


class ArtifactRule(Table):
    source: Annotated[str, AfterValidator(_artifact_path)]
    exclude: list[str] = []


class McpServer(Table):
    name: Annotated[
        str, _matching(r"[A-Za-z0-9_-]{1,40}", "must be 1 to 40 letters, digits, _ or -")
    ]
    transport: Annotated[Literal["stdio", "streamable-http", "http"], _AnyCase]
    command: str | None = None
    args: list[str] = []
    url: Annotated[str, _matching(r"https?://[^\s/]+\S*", "is not an http(s) URL")] | None = None

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        wanted, unwanted = ("command", "url") if self.transport == "stdio" else ("url", "command")
        if not getattr(self, wanted) or getattr(self, unwanted):
            raise ValueError(
                f"{self.name} uses {self.transport}, so it has a {wanted} and no {unwanted}"
            )
        return self


class Networked(Table):
    network_mode: Annotated[NetworkMode, _AnyCase] | None = None
    allowed_hosts: list[HostEntry] = []

    @property
    def network(self) -> Network | None:
        return Network(self.network_mode, tuple(self.allowed_hosts)) if self.network_mode else None


class MachineKeys(Networked):
    docker_image: ImageName | None = None
    vm_image: str | None = None
    vm_base: str | None = None
    vm: bool = False
    cpus: Annotated[int, Field(ge=1)] | None = None
    memory_mb: Annotated[int, Field(ge=256)] | None = None
    storage_mb: Annotated[int, Field(ge=256)] | None = None
    build_timeout_sec: Seconds = 3600
    gpus: Annotated[int, Field(ge=0)] = 0
    gpu_types: list[str] = []
    env: Variables = {}


class EnvironmentKeys(MachineKeys):
    os: Annotated[Literal["linux", "windows", "macos"], _AnyCase] = "linux"
    skills_dir: Annotated[str, _matching(r"/[^\0]*", "must be an absolute path")] | None = None
    mcp_servers: list[McpServer] = []


class AgentKeys(Networked):
    user: Account | None = None
    sudo: bool = False
    timeout_sec: Seconds = 900


class VerifierKeys(Networked):
    timeout_sec: Seconds = 600
    env: Variables = {}
    environment_mode: Annotated[VerifyMode, _AnyCase] | None = None
    environment: MachineKeys | None = None

    @property
    def mode(self) -> VerifyMode:
        return self.environment_mode or ("separate" if self.environment else "shared")


class SolutionKeys(Table):
    env: Variables = {}


class Manifest(Table):
    schema_version: Literal["1.4+ale.1", "0.2.0"]
    artifacts: list[Annotated[ArtifactRule, _OrPath]] = []
    task: Identity
    metadata: dict[str, Any] = {}
    environment: EnvironmentKeys = EnvironmentKeys()
    agent: AgentKeys = AgentKeys()
    verifier: VerifierKeys = VerifierKeys()
    solution: SolutionKeys = SolutionKeys()
