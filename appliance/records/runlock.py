"""`lock.json`, the RunLock: everything that produced a score. `docs/records.md` explains it."""

import posixpath
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from appliance.documents import Record
from appliance.records.result import Failure, Phase
from appliance.taskspec.model import Form, Network, VerifyMode

FILE = "lock.json"
DRAFT = "lock.draft.json"

Openness = Literal["block", "allowlist", "open"]


class Source(Record):
    kind: Literal["local"] = "local"
    path: str


class TaskIdentity(Record):
    name: str
    form: Form = "ale"
    harbor_digest: str | None = None
    spec_hash: str
    content_digest: str
    assets_digest: str | None
    environment_digest: str
    labels: dict[str, list[str]] = {}
    metric: str | None = None
    """The one that its anchor is about."""
    source: Source


class AgentIdentity(Record):
    harness: str
    version: str
    integrity: str | None = None
    model: str | None = None
    settings: dict[str, JsonValue] = {}


class Budget(Record):
    max_model_calls: int | None = None
    max_turns: int | None = None
    max_total_tokens: int | None = None
    max_cost_usd: float | None = None


class GatewayIdentity(Record):
    dialect: str
    base_url: str
    limits: Budget
    price: dict[str, JsonValue] | None
    web_tools: bool
    waited_sec: float
    """How much later the agent's deadline was, for the provider's outages."""


class Termination(Record):
    """The limit that ended the agent's turn."""

    layer: Literal["gateway"] = "gateway"
    name: str
    configured_value: int | float | None
    observed_value: int | float | None

    def __str__(self) -> str:
        if self.configured_value is None:
            return f"the agent reached the limit {self.name}"
        used = "an unknown amount" if self.observed_value is None else self.observed_value
        return f"the agent has used {used}, and {self.name} is {self.configured_value}"


class Framework(Record):
    version: str
    commit: str | None
    content_digest: str
    guest_agent: str


class GraderLibrary(Record):
    content_hash: str


class AppliedPolicy(Record):
    name: str
    digest: str
    rules: dict[str, JsonValue]
    sites: dict[str, str] = {}
    """The digest of each site file that capped it."""


class Host(Record):
    accelerator: Literal["kvm", "tcg"]
    why_not_kvm: str | None
    time_factor: float
    qemu: str
    libvirt: str
    kernel: str
    initramfs: str
    svirt: str | None = None
    cgroups: list[str] = []


class ImageIdentity(Record):
    name: str
    image_source_identity: str
    input_identity: str
    prepared_identity: str
    base_materials: dict[str, str]
    stand_ins: list[str] = []
    """The bases that the task names, in whose place a recipe was used."""


class Size(Record):
    cpus: int | float
    memory_mb: int
    storage_mb: int | None


class Resources(Record):
    requested: Size
    effective: Size
    network_mode: Openness = "block"


class MachineIdentity(Record):
    role: str
    step: str | None = None
    start: Literal["fork", "cold-boot", "saved-memory"]
    cold_boot_reason: str | None
    template: str | None
    definition: str
    kernel: str | None
    """None for an imported image, which has its own."""
    display: tuple[int, int] | None = None
    licences: list[str] = []
    gpus: list[str] = []
    image: ImageIdentity
    resources: Resources


class AgentAccount(Record):
    user: str
    uid: int
    gid: int
    home: str
    workdir: str
    sudo: bool = False
    """Whether setuid programs, such as sudo, can make it root."""

    @property
    def login(self) -> str:
        return f"{self.user}:{self.gid}"

    def place(self, folder: str) -> str:
        """A stage's folder, as an absolute path."""
        start = self.home if folder.startswith("~/") else self.workdir
        return posixpath.normpath(posixpath.join(start, folder.removeprefix("~/")))


class SnapshotIdentity(Record):
    digest: str
    kept: Literal["disk", "memory"]
    alive: list[str] | None
    """What was alive only in memory. None if the guest would not say."""
    agent_failure: Failure | None


class StepIdentity(Record):
    name: str
    sandbox: AgentAccount | None = None
    snapshot: SnapshotIdentity | None = None
    rewards: dict[str, float] | None = None


class Verification(Record):
    mode: VerifyMode
    image: ImageIdentity | None = None
    resources: Resources | None = None


class Regrade(Record):
    episode_id: str
    lock_digest: str
    grader: TaskIdentity


class Intervention(Record):
    action: Literal["pause", "resume", "shell", "control"]
    by: str | None
    """The operator's account."""
    at: datetime
    phase: Phase | None
    paused_sec: float | None = None


class TaskSetIdentity(Record):
    name: str
    version: str
    digest: str
    private: bool


class RunLock(Record):
    """A field is None if the episode ended before it was known."""

    format: Literal[1] = 1
    run_id: str
    episode_id: str
    slot: str | None = None
    """Its place in the run's plan. Retries and regrades share it, and only one of them counts."""
    task_set: TaskSetIdentity | None = None
    task: TaskIdentity
    agent: AgentIdentity
    framework: Framework
    ale_verify: GraderLibrary
    policy: AppliedPolicy
    verification: Verification
    allows_stand_ins: bool = False
    waived: list[str] = []
    """The guarantees that were given up: by the policy's keys, or `imported.…` for its image."""
    host: Host | None = None
    image: ImageIdentity | None = None
    resources: Resources | None = None
    sandbox: AgentAccount | None = None
    bundle: ImageIdentity | None = None
    gateway: GatewayIdentity | None = None
    termination: Termination | None = None
    networks: dict[str, Network] = {}
    interventions: list[Intervention] = []
    timeouts: dict[str, float] = {}
    machines: list[MachineIdentity] = []
    snapshot: SnapshotIdentity | None = None
    steps: list[StepIdentity] = []
    """Those that were reached, of a task that has several. The fields above are of the last."""
    regrade: Regrade | None = None
