"""The signatures that travel beside a bundle, whose own format has no place for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, JsonValue

from appliance import digests
from appliance.documents import Record, write_json
from appliance.records import envelope
from appliance.records.checks import EnvelopeError, Problem, Report, signed_payload
from appliance.records.envelope import Named, Subject
from appliance.records.keys import PublicKey

SUFFIX = ".dsse.json"


class Provenance(Record):
    members: dict[str, str]
    episodes: dict[str, JsonValue]
    """Each one's own envelope; or, of a private set, that envelope's digest."""


class Statement(Named):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(
        default="https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: tuple[Subject]
    predicate_type: Literal["urn:ale-appliance:bundle:1"] = Field(
        default="urn:ale-appliance:bundle:1", alias="predicateType"
    )
    predicate: Provenance


def beside(bundle: Path) -> Path:
    return bundle.with_name(bundle.name + SUFFIX)


def write_proof(bundle: Path, provenance: Provenance, key: Ed25519PrivateKey) -> None:
    subject = Subject(name=bundle.name, digest={"sha256": digests.hex_of(digests.of_file(bundle))})
    write_json(
        beside(bundle), envelope.signed(Statement(subject=(subject,), predicate=provenance), key)
    )


def check_proof(bundle: Path, trusted: Sequence[PublicKey]) -> Report:
    """It needs no key to the bundle itself."""
    try:
        payload, key_id = signed_payload(beside(bundle), trusted)
        statement = Statement.model_validate_json(payload)
    except EnvelopeError as error:
        return Report(bundle, [Problem(beside(bundle).name, str(error))])
    except ValueError:
        return Report(bundle, [Problem(beside(bundle).name, "not about a bundle")])
    is_same = statement.subject[0].digest.get("sha256") == digests.hex_of(digests.of_file(bundle))
    problems = [] if is_same else [Problem(bundle.name, "changed")]
    return Report(bundle, problems, key_id, len(statement.predicate.members))
