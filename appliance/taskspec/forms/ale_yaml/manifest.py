"""The keys of a `task.yaml`, and of the files that describe its MCP servers."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from appliance.documents import Table
from appliance.taskspec.fields import (
    NAME_PART,
    AnyCase,
    ArtifactPath,
    McpName,
    Seconds,
    Text,
    Url,
    matching,
)
from appliance.taskspec.hosts import HostEntry

Slug = Annotated[str, matching(NAME_PART, "may hold only letters, digits and ._-")]


class ImageKeys(Table):
    kind: Annotated[Literal["container", "vm"], AnyCase]
    ref: Annotated[str, matching(r"[\w/][^\s]*", "is not the name of an image")] | None = None
    base_ref: str | None = None


class Resources(Table):
    cpus: Annotated[int, Field(ge=1)] = 1
    memory_mb: Annotated[int, Field(ge=256)] = 1024
    storage_mb: Annotated[int, Field(ge=256)] | None = None
    gpus: Annotated[int, Field(ge=0)] = 0
    sudo: bool = False


class NetworkKeys(Table):
    mode: Annotated[Literal["block", "allowlist", "open"], AnyCase] = "block"
    allowed_hosts: list[HostEntry] = []

    @model_validator(mode="after")
    def _lists_hosts_for_a_list(self) -> Self:
        if (self.mode == "allowlist") != bool(self.allowed_hosts):
            raise ValueError('allowed_hosts is given when mode is "allowlist", and only then')
        return self


class Timeouts(Table):
    setup: Seconds = 120
    agent: Seconds = 900
    verify: Seconds = 300


class Resource(Table):
    path: str


class Tools(Table):
    skills: list[Resource] = []
    mcp_servers: list[Resource] = []


class VerifyKeys(Table):
    environment_mode: Annotated[Literal["shared", "separate"], AnyCase] = "shared"
    image: ImageKeys | None = None
    resources: Resources | None = None

    @model_validator(mode="after")
    def _has_a_machine_only_if_separate(self) -> Self:
        if self.environment_mode == "shared" and (self.image or self.resources):
            raise ValueError("image and resources need environment_mode: separate")
        return self


class Variant(Table):
    name: Annotated[Slug, matching(r"(?i)(?!base$).*", "is reserved")]
    params: dict[str, JsonValue] = {}
    resources: Resources = Resources()
    timeouts: Timeouts = Timeouts()


class Manifest(Table):
    spec_type: Literal["core/v1"]
    name: Slug
    environment: Literal["core/standard"] = "core/standard"
    os: Annotated[Literal["linux", "windows"], AnyCase] = "linux"
    image: ImageKeys
    resources: Resources = Resources()
    network: NetworkKeys = NetworkKeys()
    timeouts: Timeouts = Timeouts()
    artifacts: list[
        Annotated[ArtifactPath, matching(r"(/|[A-Za-z]:[/\\]).*", "must be absolute")]
    ] = []
    tools: Tools = Tools()
    params: dict[str, JsonValue] = {}
    verify: VerifyKeys = VerifyKeys()
    variants: list[Variant] = []
    metadata: dict[str, Any] = {}
    extras: dict[str, dict[str, Any]] = {}

    @model_validator(mode="after")
    def _names_each_variant_once(self) -> Self:
        if len({variant.name.lower() for variant in self.variants}) < len(self.variants):
            raise ValueError("two variants have the same name")
        return self

    def varied(self, variant: Variant) -> Self:
        """The keys that a variant sets replace the task's, one by one."""
        return self.model_copy(
            update={
                "params": self.params | variant.params,
                **{
                    table: getattr(self, table).model_copy(
                        update=getattr(variant, table).model_dump(exclude_unset=True)
                    )
                    for table in ("resources", "timeouts")
                },
            }
        )


class McpDescriptor(Table):
    schema_version: Literal[1]
    name: McpName
    transport: Annotated[Literal["stdio", "streamable-http"], AnyCase]
    command: Text | None = None
    args: list[Text] = []
    cwd: Text = "."
    environment: dict[Text, Text] = {}
    url: Url | None = None

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not getattr(self, wanted := "command" if self.transport == "stdio" else "url"):
            raise ValueError(f"{self.name} uses {self.transport}, so it needs a {wanted}")
        return self
