"""The keys of a policy file. `policies/default.toml` explains each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from appliance import digests, shipped
from appliance.documents import Table, Toml
from appliance.errors import AleError
from appliance.taskspec.model import VerifyMode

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


class TimeLimits(Table):
    setup_sec: PositiveFloat
    guest_silence_sec: PositiveFloat
    emulation_factor: Annotated[float, Field(ge=1)]


class Verification(Table):
    modes: list[VerifyMode]


class Rules(Table):
    format: Literal[1]
    machine: MachineLimits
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


def load_policy(name_or_path: str = DEFAULT) -> Policy:
    known = {path.stem: path for path in shipped.POLICIES.glob("*.toml")}
    path = known.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file():
        raise AleError(f"there is no policy {name_or_path}; give a file or: {', '.join(known)}")
    return Policy(path.stem, Toml(path).parse(Rules))
