"""The keys of a policy file. `policies/default.toml` explains each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from appliance import digests, shipped
from appliance.documents import Table, Toml
from appliance.errors import AleError
from appliance.policy.caps import Site, read_sites
from appliance.taskspec.fields import AnyCase, matching
from appliance.taskspec.hosts import HostEntry
from appliance.taskspec.model import Form, NetworkMode, VerifyMode

DEFAULT = "default"

StorageMb = Annotated[int, Field(ge=256, le=1 << 20)]
Device = Literal["display", "tpm", "card", "gpu"]
_WEEK_SEC = 7 * 24 * 3600


class AgentRules(Table):
    root: list[Form] = ["harbor"]


class MachineLimits(Table):
    max_cpus: PositiveInt
    max_memory_mb: PositiveInt
    max_storage_mb: StorageMb
    default_storage_mb: StorageMb
    max_sidecars: NonNegativeInt = 8
    devices: list[Device] = ["display"]

    @property
    def usual_storage_mb(self) -> int:
        return min(self.default_storage_mb, self.max_storage_mb)


class OutputLimits(Table):
    log_mb: PositiveInt
    artifacts_mb: PositiveInt
    trajectory_mb: PositiveInt


class TimeLimits(Table):
    setup_sec: PositiveFloat
    max_agent_sec: PositiveFloat = _WEEK_SEC
    max_verify_sec: PositiveFloat = _WEEK_SEC
    guest_silence_sec: PositiveFloat
    provider_outage_sec: PositiveFloat
    emulation_factor: Annotated[float, Field(ge=1)]


class Forward(Table):
    port: Annotated[int, Field(ge=1024, le=65535)]
    to: Annotated[HostEntry, matching(r"[^*/]+:\d+", "must be one host and its port")]
    name: Annotated[str, AnyCase] | None = None
    """With one, it is only for machines that need the licence of this name."""


class NetworkRules(Table):
    setup: Literal["no-network", "public"]
    agent_modes: list[NetworkMode]
    verify_modes: list[NetworkMode]
    lab_hosts: list[HostEntry]
    trust_site_proxy: bool
    forwards: list[Forward] = []


class Verification(Table):
    modes: list[VerifyMode]
    expose_tests: bool = False
    allow_tampering: bool = False


class Rules(Table):
    format: Literal[1]
    agent: AgentRules = AgentRules()
    machine: MachineLimits
    network: NetworkRules
    output: OutputLimits
    time: TimeLimits
    verification: Verification


@dataclass(frozen=True)
class Policy:
    name: str
    rules: Rules
    """As the site has capped them."""
    sites: tuple[Site, ...] = ()

    @property
    def digest(self) -> str:
        return digests.of_value(self.rules.model_dump(mode="json"))

    def with_lab_hosts(self, hosts: Sequence[str]) -> "Policy":
        rules = self.rules.model_dump()
        rules["network"]["lab_hosts"] += hosts
        try:
            wider = Rules.model_validate(rules)
        except ValidationError as error:
            raise AleError(f"--allow-host: {error.errors()[0]['ctx']['error']}") from None
        for site in self.sites:
            site.require_allowed("--allow-host", "network.lab_hosts", wider.network.lab_hosts)
        return Policy(self.name, wider, self.sites)


def load_policy(name_or_path: str = DEFAULT) -> Policy:
    known = {path.stem: path for path in shipped.POLICIES.glob("*.toml")}
    path = known.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file():
        names = ", ".join(sorted(known))
        raise AleError(f"there is no policy {name_or_path}; give a file or: {names}")
    rules, sites = Toml(path).parse(Rules), read_sites()
    for site in sites:
        rules = site.capped(rules)
    return Policy(path.stem, rules, sites)
