"""The keys of a policy file. `policies/default.toml` explains each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from appliance import digests, shipped
from appliance.documents import Table, Toml
from appliance.errors import AleError
from appliance.taskspec.hosts import HostEntry
from appliance.taskspec.model import NetworkMode, VerifyMode

DEFAULT = "default"

StorageMb = Annotated[int, Field(ge=256, le=1 << 20)]


class MachineLimits(Table):
    max_cpus: PositiveInt
    max_memory_mb: PositiveInt
    max_storage_mb: StorageMb
    default_storage_mb: StorageMb


class OutputLimits(Table):
    log_mb: PositiveInt
    artifacts_mb: PositiveInt
    trajectory_mb: PositiveInt


class TimeLimits(Table):
    setup_sec: PositiveFloat
    guest_silence_sec: PositiveFloat
    provider_outage_sec: PositiveFloat
    emulation_factor: Annotated[float, Field(ge=1)]


class NetworkRules(Table):
    setup: Literal["no-network", "public"]
    agent_modes: list[NetworkMode]
    verify_modes: list[NetworkMode]
    lab_hosts: list[HostEntry]
    trust_site_proxy: bool


class Verification(Table):
    modes: list[VerifyMode]


class Rules(Table):
    format: Literal[1]
    machine: MachineLimits
    network: NetworkRules
    output: OutputLimits
    time: TimeLimits
    verification: Verification


@dataclass(frozen=True)
class Policy:
    name: str
    rules: Rules

    @property
    def digest(self) -> str:
        return digests.of_value(self.rules.model_dump(mode="json"))

    def with_lab_hosts(self, hosts: Sequence[str]) -> "Policy":
        rules = self.rules.model_dump()
        rules["network"]["lab_hosts"] += hosts
        try:
            return Policy(self.name, Rules.model_validate(rules))
        except ValidationError as error:
            raise AleError(f"--allow-host: {error.errors()[0]['ctx']['error']}") from None


def load_policy(name_or_path: str = DEFAULT) -> Policy:
    known = {path.stem: path for path in shipped.POLICIES.glob("*.toml")}
    path = known.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file():
        raise AleError(f"there is no policy {name_or_path}; give a file or: {', '.join(known)}")
    return Policy(path.stem, Toml(path).parse(Rules))
