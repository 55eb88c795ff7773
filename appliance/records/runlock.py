"""`lock.json`, the RunLock: everything that produced a score. `docs/records.md` explains it."""

from typing import Literal

from pydantic import JsonValue

from appliance.documents import Record
from appliance.records.result import Failure
from appliance.taskspec.model import VerifyMode

FILE = "lock.json"


class Source(Record):
    kind: Literal["local"] = "local"
    path: str


class TaskIdentity(Record):
    name: str
    spec_hash: str
    content_digest: str
    assets_digest: str | None
    environment_digest: str
    source: Source


class AgentIdentity(Record):
    harness: str
    version: str
    integrity: str | None = None
    model: str | None = None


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


class Host(Record):
    accelerator: Literal["kvm", "tcg"]
    why_not_kvm: str | None
    time_factor: float
    qemu: str
    libvirt: str
    kernel: str
    initramfs: str


class ImageIdentity(Record):
    name: str
    image_source_identity: str
    input_identity: str
    prepared_identity: str
    base_materials: dict[str, str]


class Size(Record):
    cpus: int
    memory_mb: int
    storage_mb: int | None


class Resources(Record):
    requested: Size
    effective: Size
    network_mode: Literal["block"] = "block"


class MachineIdentity(Record):
    role: str
    start: Literal["fork", "cold-boot", "saved-memory"]
    cold_boot_reason: str | None
    template: str | None
    definition: str
    image: ImageIdentity
    resources: Resources


class AgentAccount(Record):
    user: str
    uid: int
    gid: int
    home: str
    workdir: str
    sudo: bool = False


class SnapshotIdentity(Record):
    digest: str
    kept: Literal["disk", "memory"]
    alive: list[str] | None
    """What was alive only in memory. None if the guest would not say."""
    agent_failure: Failure | None


class Verification(Record):
    mode: VerifyMode
    image: ImageIdentity | None = None
    resources: Resources | None = None


class Regrade(Record):
    episode_id: str
    lock_digest: str
    grader: TaskIdentity


class RunLock(Record):
    """A field is None if the episode ended before it was known."""

    format: Literal[1] = 1
    run_id: str
    episode_id: str
    task: TaskIdentity
    agent: AgentIdentity
    framework: Framework
    ale_verify: GraderLibrary
    policy: AppliedPolicy
    verification: Verification
    host: Host | None = None
    image: ImageIdentity | None = None
    resources: Resources | None = None
    sandbox: AgentAccount | None = None
    timeouts: dict[str, float] = {}
    machines: list[MachineIdentity] = []
    snapshot: SnapshotIdentity | None = None
    regrade: Regrade | None = None
