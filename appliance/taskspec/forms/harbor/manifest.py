"""The keys of a Harbor `task.toml`. As in Harbor, "2" is 2, and other keys have no effect."""

import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from appliance.taskspec.fields import (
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
from appliance.taskspec.model import MAIN, McpTransport, Network, NetworkMode

_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_NO_FILE_NAME = r'[^<>:"/\\|?*\x00-\x1f]*[^<>:"/\\|?*\x00-\x20.]'


def _relative(value: str) -> str:
    path = PurePosixPath(value)
    if path.is_absolute() or ".." in path.parts or "\\" in value or "\0" in value:
        raise ValueError(f"{value!r} must be a relative path with forward slashes and no '..'")
    return str(path) if path.parts else ""


_AsText = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_Http = BeforeValidator(lambda value: "streamable-http" if value == "http" else value)

User = Annotated[
    str, _AsText, matching(r"\w[\w.$-]*(:\w[\w.-]*)?", "is not the name of an account")
]
Service = Annotated[str, matching(_PART, "is not the name of a service")]
Variables = dict[Annotated[str, matching(r"[^=\0]+", "is not a variable's name")], Text]


class Keys(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, defer_build=True)

    def unknown(self) -> Iterator[list[str]]:
        yield from ([key] for key in self.model_extra or ())
        for key in self.model_fields_set & type(self).model_fields.keys():
            value = getattr(self, key)
            for table in value if isinstance(value, list) else [value]:
                if isinstance(table, Keys):
                    yield from ([key, *below] for below in table.unknown())


class Identity(Keys):
    name: Annotated[str, matching(rf"(?!.*\.\.){_PART}/{_PART}", "must be org/name")]
    version: str | None = None
    description: str = ""
    keywords: list[str] = []
    authors: list[dict[str, str]] = []


class ArtifactRule(Keys):
    source: ArtifactPath
    destination: Annotated[str, AfterValidator(_relative)] | None = None
    exclude: list[str] = []
    service: Service = MAIN

    @model_validator(mode="after")
    def _is_absolute_in_a_sidecar(self) -> Self:
        if self.service != MAIN and not self.source.startswith("/"):
            raise ValueError(f"{self.source!r} is in {self.service}, so it must be absolute")
        return self


class Collect(Keys):
    command: Text
    service: Service = MAIN
    timeout_sec: Seconds = 60
    user: User | None = None


class HealthcheckKeys(Keys):
    command: Text
    interval_sec: NonNegativeFloat = 5
    timeout_sec: Seconds = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: NonNegativeInt = 3


class McpKeys(Keys):
    name: McpName
    transport: Annotated[McpTransport, _Http, AnyCase] = "sse"
    url: Url | None = None
    command: Text | None = None
    args: list[Text] = []
    headers: dict[
        Annotated[str, matching(r"[!#$%&'*+.^_`|~\w-]+", "is not a header's name")],
        Annotated[str, matching(r"[^\r\n\0]*", "must be one line")],
    ] = {}

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not getattr(self, wanted := "command" if self.transport == "stdio" else "url"):
            raise ValueError(f"{self.name} uses {self.transport}, so it needs a {wanted}")
        if self.transport == "stdio" and self.headers:
            raise ValueError(f"{self.name} uses stdio, so it has no headers")
        return self


class Networked(Keys):
    network_mode: Annotated[NetworkMode, AnyCase] | None = None
    allowed_hosts: list[HostEntry] = []

    @model_validator(mode="after")
    def _lists_hosts_only_for_a_list(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self

    @property
    def network(self) -> Network | None:
        return Network(self.network_mode, tuple(self.allowed_hosts)) if self.network_mode else None


class EnvironmentKeys(Networked):
    build_timeout_sec: Seconds = 600
    docker_image: ImageName | None = None
    os: Annotated[Literal["linux", "windows"], AnyCase] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    storage_mb: PositiveInt | None = None
    gpus: NonNegativeInt = 0
    gpu_types: list[str] = []
    tpu: dict[str, Any] | None = None
    workdir: AbsolutePath | None = None
    skills_dir: AbsolutePath | None = None
    allow_internet: bool = True
    env: Variables = {}
    healthcheck: HealthcheckKeys | None = None
    mcp_servers: list[McpKeys] = []

    @model_validator(mode="before")
    @classmethod
    def _read_sizes_with_units(cls, table: Any) -> Any:
        for key in ("memory", "storage") if isinstance(table, dict) else ():
            if isinstance(size := table.get(key), str):
                table = {name: value for name, value in table.items() if name != key}
                if table.setdefault(f"{key}_mb", mb := _megabytes(key, size)) != mb:
                    raise ValueError(f"{key} and {key}_mb disagree")
        return table

    @property
    def baseline(self) -> Network:
        is_open = self.allow_internet or "allowed_hosts" in self.model_fields_set
        return self.network or Network("public" if is_open else "no-network")


def _megabytes(key: str, size: str) -> int:
    try:
        return int(float(size.strip()[:-1]) * _MEGABYTES[size.strip()[-1].upper()])
    except (ValueError, LookupError, OverflowError):
        raise ValueError(f"{key} must be a number and G, M or K, not {size!r}") from None


class AgentKeys(Networked):
    timeout_sec: Seconds | None = None
    user: User | None = None


class VerifierKeys(Networked):
    timeout_sec: Seconds = 600
    env: Variables = {}
    user: User | None = None
    environment_mode: Annotated[Literal["shared", "separate"], AnyCase] | None = None
    environment: EnvironmentKeys | None = None
    collect: list[Collect] = []

    @model_validator(mode="after")
    def _has_an_environment_only_if_separate(self) -> Self:
        if self.environment and self.environment_mode == "shared":
            raise ValueError('a table named environment needs environment_mode = "separate"')
        return self

    @property
    def mode(self) -> Literal["shared", "separate"] | None:
        return self.environment_mode or ("separate" if self.environment else None)


class SolutionKeys(Keys):
    env: Variables = {}


class StepKeys(Keys):
    name: Annotated[str, Field(max_length=200), matching(_NO_FILE_NAME, "cannot name a folder")]
    agent: AgentKeys = Field(default_factory=AgentKeys)
    verifier: VerifierKeys = Field(default_factory=VerifierKeys)
    min_reward: Annotated[
        dict[str, float], BeforeValidator(lambda v: v if isinstance(v, dict) else {"reward": v})
    ] = {}
    healthcheck: HealthcheckKeys | None = None
    artifacts: list[Annotated[ArtifactRule, OrPath]] = []


class Manifest(Keys):
    schema_version: Any = None
    version: Any = None
    source: str | None = None
    task: Identity | None = None
    metadata: dict[str, Any] = {}
    artifacts: list[Annotated[ArtifactRule, OrPath]] = []
    environment: EnvironmentKeys = Field(default_factory=EnvironmentKeys)
    agent: AgentKeys = Field(default_factory=AgentKeys)
    verifier: VerifierKeys = Field(default_factory=VerifierKeys)
    solution: SolutionKeys = Field(default_factory=SolutionKeys)
    multi_step_reward_strategy: Annotated[Literal["mean", "final"], AnyCase] = "mean"
    steps: list[StepKeys] = []

    @model_validator(mode="after")
    def _names_each_step_once(self) -> Self:
        names = {unicodedata.normalize("NFC", step.name).casefold() for step in self.steps}
        if len(names) < len(self.steps):
            raise ValueError("two steps have the same name")
        return self
