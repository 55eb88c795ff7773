"""An audit's folder: its report in three forms, signed together with the episodes behind it."""

import secrets
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from appliance import digests
from appliance.audit.findings import Audit
from appliance.documents import read_record, write_atomically, write_json
from appliance.errors import AleError
from appliance.records import envelope
from appliance.records.checks import EnvelopeError, signed_payload
from appliance.records.keys import PublicKey
from appliance.text import one_line

JSON, TEXT, HTML, SIGNATURE = "audit.json", "audit.txt", "audit.html", "audit.dsse.json"

_FOLDER = ".audits"
_EVIDENCE_IN_A_LINE = 200


class Statement(envelope.AnyStatement):
    predicate_type: Literal["urn:ale-appliance:audit:1"] = Field(
        default="urn:ale-appliance:audit:1", alias="predicateType"
    )


def new_folder(runs_dir: Path) -> Path:
    return runs_dir / _FOLDER / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def newest_first(runs_dir: Path) -> list[Path]:
    return sorted((file.parent for file in runs_dir.glob(f"{_FOLDER}/*/{SIGNATURE}")), reverse=True)


def lines(audit: Audit) -> Iterator[tuple[str, str]]:
    """Each with the outcome that colours it."""
    for check in audit.checks:
        yield check.outcome, f"{check.outcome:<8}{check.side:<12}{check.name:<20}{check.claim}"
        evidence = check.evidence[: None if check.outcome == "fail" else _EVIDENCE_IN_A_LINE]
        yield "", f"{'':<20}{one_line(evidence)}"
    yield "fail" if audit.failures else "pass", one_line(audit.verdict)


def write(folder: Path, audit: Audit, key: Ed25519PrivateKey) -> None:
    from appliance.reports.page import templates

    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / JSON, audit)
    write_atomically(folder / TEXT, "".join(f"{line}\n" for _, line in lines(audit)).encode())
    page = templates().get_template("audit.html").render(audit=audit)
    write_atomically(folder / HTML, page.encode())
    episodes = sorted(str(file.relative_to(folder)) for file in folder.glob(f"*/{envelope.FILE}"))
    subjects = [_subject(folder, name) for name in (JSON, TEXT, HTML, *episodes)]
    write_json(folder / SIGNATURE, envelope.signed(Statement(subject=subjects), key))


def read(folder: Path, trusted: Sequence[PublicKey]) -> Audit:
    """Only if it is as a trusted key signed it."""
    try:
        statement = Statement.model_validate_json(signed_payload(folder / SIGNATURE, trusted)[0])
    except (EnvelopeError, ValueError) as error:
        raise AleError(f"{folder / SIGNATURE}: {error}") from None
    for subject in statement.subject:
        if not (folder / subject.name).is_file() or subject != _subject(folder, subject.name):
            raise AleError(f"{folder / subject.name} has changed since it was signed")
    return read_record(folder / JSON, Audit)


def _subject(folder: Path, name: str) -> envelope.Subject:
    digest = digests.hex_of(digests.of_file(folder / name))
    return envelope.Subject(name=name, digest={"sha256": digest})
