"""The keys of an ALE `task.toml`."""

import operator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from appliance.documents import Table
from appliance.taskspec.fields import (
    NAME_PART,
    AbsolutePath,
    AnyCase,
    ArtifactPath,
    ImageName,
    McpName,
    OrPath,
    Seconds,
    Text,
    Url,
    matching,
)
from appliance.taskspec.hosts import HostEntry
from appliance.taskspec.model import Network, NetworkMode, VerifyMode

TaskName = Annotated[
    str, matching(f"{NAME_PART}/{NAME_PART}", "must be org/name, in letters, digits and ._-")
]
Account = Annotated[str, matching(r"[\w][\w.-]*", "is not the name of an account")]
VariableName = Annotated[
    str, matching(r"(?!ALE_)[A-Za-z_]\w*", "is not a variable's name, or has the prefix ALE_")
]
Variables = dict[VariableName, Text]
HashedIfGiven = Field(exclude_if=operator.not_)
"""For a key that stored task sets do not know: a task without it keeps its `spec_hash`."""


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
    source: ArtifactPath
    exclude: list[str] = []
    service: Annotated[str | None, HashedIfGiven] = None


class McpServer(Table):
    name: McpName
    transport: Annotated[Literal["stdio", "streamable-http", "http"], AnyCase]
    command: str | None = None
    args: list[str] = []
    url: Url | None = None

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        wanted, unwanted = ("command", "url") if self.transport == "stdio" else ("url", "command")
        if not getattr(self, wanted) or getattr(self, unwanted):
            raise ValueError(
                f"{self.name} uses {self.transport}, so it has a {wanted} and no {unwanted}"
            )
        return self


class Networked(Table):
    network_mode: Annotated[NetworkMode, AnyCase] | None = None
    allowed_hosts: list[HostEntry] = []

    @property
    def network(self) -> Network | None:
        return Network(self.network_mode, tuple(self.allowed_hosts)) if self.network_mode else None


class MachineKeys(Networked):
    docker_image: ImageName | None = None
    vm_image: Text | None = None
    vm_base: Text | None = None
    vm: bool = False
    cpus: Annotated[int, Field(ge=1)] | None = None
    memory_mb: Annotated[int, Field(ge=256)] | None = None
    storage_mb: Annotated[int, Field(ge=256)] | None = None
    build_timeout_sec: Seconds = 3600
    gpus: Annotated[int, Field(ge=0)] = 0
    gpu_types: list[str] = []
    licences: Annotated[list[Annotated[str, AnyCase]], HashedIfGiven] = []
    env: Variables = {}

    @property
    def imported(self) -> str | None:
        return self.vm_image or self.vm_base


class ServiceKeys(Table):
    name: Annotated[str, matching(r"(?!main$)[a-z][a-z0-9-]{0,39}", "must be a host's name")]
    port: Annotated[int, Field(ge=1024, le=65535)]
    command: Annotated[list[Text], Field(min_length=1)]
    cpus: Annotated[int, Field(ge=1)] = 1
    memory_mb: Annotated[int, Field(ge=256)] = 1024
    env: Variables = {}


class EnvironmentKeys(MachineKeys):
    os: Annotated[Literal["linux", "windows", "macos"], AnyCase] = "linux"
    skills_dir: AbsolutePath | None = None
    mcp_servers: list[McpServer] = []
    services: Annotated[list[ServiceKeys], HashedIfGiven] = []


class AgentKeys(Networked):
    user: Account | None = None
    sudo: bool = False
    timeout_sec: Seconds = 900


class VerifierKeys(Networked):
    timeout_sec: Seconds = 600
    env: Variables = {}
    environment_mode: Annotated[VerifyMode, AnyCase] | None = None
    environment: MachineKeys | None = None

    @property
    def mode(self) -> VerifyMode:
        return self.environment_mode or ("separate" if self.environment else "shared")


class SolutionKeys(Table):
    unknown: Annotated[bool, HashedIfGiven] = False
    env: Variables = {}


class Manifest(Table):
    schema_version: Literal["1.4+ale.1", "0.2.0"]
    artifacts: list[Annotated[ArtifactRule, OrPath]] = []
    task: Identity
    metadata: dict[str, Any] = {}
    environment: EnvironmentKeys = EnvironmentKeys()
    agent: AgentKeys = AgentKeys()
    verifier: VerifierKeys = VerifierKeys()
    solution: SolutionKeys = SolutionKeys()
