"""The task as the engine sees it, whatever form it was written in."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from appliance import digests
from appliance.documents import read_text
from appliance.errors import RefusedError
from appliance.taskspec.systems import SYSTEMS, Os, System, as_interpreted
from appliance.taskspec.tree import Tree

Form = Literal["ale", "ale-yaml", "ale-v1", "harbor"]
VerifyMode = Literal["shared", "separate", "snapshot"]
NetworkMode = Literal["no-network", "allowlist", "public"]
Restart = Literal["no", "always", "on-failure"]
Condition = Literal["service_started", "service_healthy", "service_completed_successfully"]
McpTransport = Literal["stdio", "streamable-http", "sse"]

MAIN = "main"
"""Among an environment's services, the one that the agent or the grader works in."""
DEFAULT_ACCOUNT = "user"
PARAMETERS = "params.json"
LACKS_ASSETS = "declares data that is not here yet; `ale assets` gets it"
KERNEL_MB = 256
KEEP_ALIVE = ("sh", "-c", "sleep infinity")
"""What Harbor puts in the place of the main container's CMD."""

_STAGES_WITH_ASSETS: dict[Form, tuple[str, ...]] = {
    "ale": ("environment", "solution", "tests"),
    "ale-yaml": ("image", "setup", "oracle", "verify"),
    "ale-v1": ("data",),
    "harbor": (),
}


@dataclass(frozen=True)
class ImageSource:
    """The name of a ready-made image, or a build context. With both, the context can stand in."""

    context: Tree = field(default_factory=Tree)
    reference: str | None = None
    timeout_sec: float = 3600
    dockerfile: str = "Dockerfile"
    arguments: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    finds_python: bool = True
    """Whether a grader in it is given `ale_verify`."""
    imported: str | None = None
    """The name of an imported image. The context is then that of `script`, which adds a layer."""
    script: str | None = None

    @cached_property
    def digest(self) -> str:
        if self.imported:
            layer = self.script and [self.script, self.context.digest()]
            return digests.of_value(["imported", self.imported, layer])
        if self.reference:
            return digests.of_value(self.reference)
        if (options := [self.dockerfile, self.arguments, self.target]) == ["Dockerfile", {}, None]:
            return self.context.digest()
        return digests.of_value([self.context.digest(), options])

    @property
    def as_built(self) -> "ImageSource":
        return replace(self, reference=None)

    @property
    def text(self) -> str:
        if self.reference:
            return f"FROM {self.reference}\n"
        return read_text(self.context[self.dockerfile].source)


@dataclass(frozen=True)
class Network:
    mode: NetworkMode = "no-network"
    allowed_hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Healthcheck:
    argv: tuple[str, ...]
    """With none, there is no check."""
    interval_sec: float = 30
    timeout_sec: float = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


def health_command(test: Sequence[str]) -> tuple[str, ...]:
    """From a check as Docker writes it: NONE, or CMD or CMD-SHELL and what follows."""
    return ("/bin/sh", "-c", " ".join(test[1:])) if test[0] == "CMD-SHELL" else tuple(test[1:])


@dataclass(frozen=True)
class Container:
    """What makes a machine stand in for a container. Where a field is None, the image decides."""

    name: str = MAIN
    aliases: tuple[str, ...] = ()
    hostname: str | None = None
    user: str | None = None
    workdir: str | None = None
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    restart: Restart = "no"
    health: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the image's health check to replace."""
    depends_on: Mapping[str, Condition] = field(default_factory=dict)


@dataclass(frozen=True)
class Environment:
    """A machine that a task asks for."""

    key: str
    """The manifest's table that asks for it, for messages."""
    image: ImageSource = field(default_factory=ImageSource)
    cpus: float = 1
    memory_mb: int = 4096
    storage_mb: int | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Tree] = field(default_factory=dict)
    """Laid over these folders before anything runs. A folder is written as a stage's is."""
    container: Container | None = None
    network: Network = field(default_factory=Network)
    """A container's, when no phase has its own."""
    workdir: str | None = None
    healthcheck: Healthcheck | None = None
    sidecars: tuple["Environment", ...] = ()
    port: int | None = None
    """A sidecar with one is on no network. The agent has this port of it, on its own loopback."""
    os: Os = "linux"
    gpus: int = 0
    gpu_types: tuple[str, ...] = ()
    licences: tuple[str, ...] = ()
    """Besides those of its image."""

    @property
    def system(self) -> System:
        return SYSTEMS[self.os]

    @property
    def name(self) -> str:
        return self.container.name if self.container else MAIN

    @property
    def whole_cpus(self) -> int:
        return math.ceil(self.cpus)

    @property
    def machine_memory_mb(self) -> int:
        """A container's limit does not count the kernel."""
        return self.memory_mb + KERNEL_MB * bool(self.container)

    @property
    def members(self) -> tuple["Environment", ...]:
        return self, *self.sidecars


@dataclass(frozen=True)
class Stage:
    """Files that are in the machine only from their turn on, and the script that starts them."""

    files: Tree
    entry: str
    folder: str
    """Absolute; or from the agent's home, after `~/`; or from its working directory."""
    variables: Mapping[str, str] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    """Further files, by their names in the folder."""
    merges: bool = False
    """Whether the folder keeps what it held."""

    def variables_in(self, folder: str) -> dict[str, str]:
        """Its own, and those that say where it is."""
        places = {"ALE_STAGE_DIR": folder}
        if PARAMETERS in self.texts:
            places["ALE_PARAMS_JSON"] = f"{folder}/{PARAMETERS}"
        return {**self.variables, **places}

    @property
    def script(self) -> str:
        """The entry script as its interpreter can run it, wherever it was saved."""
        entry = self.files[self.entry]
        entry.require_unchanged()
        return as_interpreted(self.entry, read_text(entry.source))


@dataclass(frozen=True)
class Artifact:
    """A path or glob whose files are the agent's work."""

    source: str
    exclude: tuple[str, ...] = ()
    destination: str | None = None
    service: str = MAIN
    is_restored: bool = True
    """In a separate verifier."""


@dataclass(frozen=True)
class Hook:
    """A command that writes out a service's state, before the artifacts are collected."""

    command: str
    service: str
    timeout_sec: float
    user: str | None


@dataclass(frozen=True)
class McpServer:
    """A program to start in the machine, or the URL of one that is running."""

    name: str
    argv: tuple[str, ...] = ()
    url: str | None = None
    transport: McpTransport = "stdio"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Grading:
    tests: Stage
    mode: VerifyMode
    environment: Environment
    timeout_sec: float
    network: Network
    user: str | None = None


@dataclass(frozen=True)
class Step:
    """One turn of the agent, and its grading. The only step of a task has no name."""

    instruction: str
    grading: Grading
    agent_timeout_sec: float
    agent_network: Network
    agent_user: str | None = None
    agent_sudo: bool = False
    name: str | None = None
    setup: Stage | None = None
    setup_timeout_sec: float = math.inf
    healthcheck: Healthcheck | None = None
    solution: Stage | None = None
    artifacts: tuple[Artifact, ...] = ()
    hooks: tuple[Hook, ...] = ()
    min_rewards: Mapping[str, float] = field(default_factory=dict)
    """With less, the later steps are not run."""


@dataclass(frozen=True)
class Script:
    """An ALE-V1 task's own code, which gives its instruction, sets it up and grades it."""

    machine: Environment
    """Where it runs."""
    variant: int
    home: str
    """In the agent's machine. Each variant's data is in a folder below it."""
    data: Tree


@dataclass(frozen=True)
class Task:
    name: str
    form: Form
    folder: Path
    files: Tree
    spec_hash: str
    environment: Environment
    steps: tuple[Step, ...]
    variant: str | None = None
    labels: dict[str, list[str]] = field(default_factory=dict)
    """Its platforms, stages and domains, by which reports are broken down."""
    counts_final_step: bool = False
    """If not, the rewards are the mean of the steps'."""
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None
    needs: Mapping[str, str] = field(default_factory=dict)
    """What the task wants beyond a plain machine, by the manifest key that asks for it."""
    script: Script | None = None
    lacks_assets: bool = False
    digest_as_harbor: Callable[[], str | None] = lambda: None

    @classmethod
    def outline(cls, name: str) -> "Task":
        """A task with nothing in it but a name, for a visit to an episode whose task is gone."""
        machine = Environment("environment")
        grading = Grading(Stage(Tree(), "", ""), "shared", machine, 0, Network())
        return cls(name, "ale", Path(), Tree(), "", machine, (Step("", grading, 0, Network()),))

    @property
    def reference(self) -> str:
        """What loads it again."""
        return f"{self.folder}@{self.variant}" if self.variant else str(self.folder)

    @property
    def has_reference(self) -> bool:
        return all(step.solution for step in self.steps)

    def image_name(self, environment: Environment) -> str:
        return self.name if environment.name == MAIN else f"{self.name} ({environment.name})"

    def environments(self) -> Iterator[Environment]:
        """The agent's, and those of separate verifiers."""
        yield self.environment
        yield from (s.grading.environment for s in self.steps if s.grading.mode == "separate")

    def machines(self) -> Iterator[Environment]:
        """Every one that needs an image."""
        yield from (each for group in self.environments() for each in group.members)
        if self.script:
            yield self.script.machine

    @cached_property
    def content_digest(self) -> str:
        if self.lacks_assets:
            raise RefusedError(f"{self.name} {LACKS_ASSETS}")
        return self.files.without(*self._asset_folders).digest()

    @cached_property
    def assets_digest(self) -> str | None:
        """ALE leaves bulk data out of the content digest; it still decides scores."""
        folders = tuple(f"{folder}/" for folder in self._asset_folders)
        assets = Tree({name: e for name, e in self.files.items() if name.startswith(folders)})
        return assets.digest() if assets else None

    @cached_property
    def harbor_digest(self) -> str | None:
        return self.digest_as_harbor()

    @property
    def _asset_folders(self) -> list[str]:
        return [f"{stage}/assets" for stage in _STAGES_WITH_ASSETS[self.form]]
