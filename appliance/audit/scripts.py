"""The probes and the cheats, which are data so that a reviewer can read them."""

from pathlib import Path

from appliance.audit.findings import Claim
from appliance.documents import Table, Toml


class Probe(Claim):
    script: str


class _Collection(Table):
    prelude: str
    probes: list[Probe]


def load(name: str) -> list[Probe]:
    """Each with its whole script."""
    found = Toml(Path(__file__).with_name(f"{name}.toml")).parse(_Collection)
    return [p.model_copy(update={"script": found.prelude + p.script}) for p in found.probes]
