"""Check a signed episode folder, offline. Each function is named for the claim that it checks."""

import base64
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from appliance import digests, limits
from appliance.documents import to_json
from appliance.errors import AleError
from appliance.records import envelope, events, result, runlock
from appliance.records.envelope import Envelope, Statement
from appliance.records.keys import PublicKey

_EPISODE_FILES = (envelope.FILE, runlock.FILE, result.FILE, events.FILE)


@dataclass(frozen=True)
class Problem:
    file: str
    what: str


@dataclass(frozen=True)
class Report:
    folder: Path
    problems: list[Problem] = field(default_factory=list)
    key_id: str | None = None
    files: int = 0


class EnvelopeError(Exception):
    pass


def find_episodes(path: Path) -> list[Path]:
    """The episode that `path` names or lies in, or all those of a run or a folder of runs."""
    if path.name in _EPISODE_FILES and path.is_file():
        return [path.parent]
    for pattern in ("", "*/", "*/*/"):
        folders = path.glob(pattern) if pattern else [path]
        if found := [folder for folder in folders if _is_episode(str(folder))]:
            return sorted(found, key=str)
    raise AleError(f"there is no episode at {path}: found no {envelope.FILE}")


def _is_episode(folder: str) -> bool:
    return any(os.access(f"{folder}/{name}", os.F_OK) for name in _EPISODE_FILES)


def check_episode(folder: Path, trusted: Sequence[PublicKey]) -> Report:
    """Only `trusted` keys count. Nothing in the folder can vouch for the folder."""
    try:
        payload, key_id = signed_payload(folder / envelope.FILE, trusted)
        statement = payload_is_a_runlock_statement(payload)
    except EnvelopeError as error:
        return Report(folder, [Problem(envelope.FILE, str(error))])
    problems = list(files_are_those_signed(folder, statement))
    return Report(folder, problems, key_id, len(statement.subject))


def signed_payload(path: Path, trusted: Sequence[PublicKey]) -> tuple[bytes, str]:
    """An envelope's payload, and the id of the trusted key that signed it."""
    payload, key_id, signature = envelope_is_as_written(path)
    a_trusted_key_signed(payload, key_id, signature, trusted)
    return payload, key_id


def envelope_is_as_written(path: Path) -> tuple[bytes, str, bytes]:
    """The envelope cannot list itself, so it must be byte for byte what its parts would give."""
    if not path.is_file() or path.is_symlink():
        raise EnvelopeError("missing: it is not signed")
    if path.stat().st_size > limits.RECORD_BYTES:
        raise EnvelopeError("changed: it is larger than any envelope")
    stored = path.read_bytes()
    try:
        parsed = Envelope.model_validate_json(stored)
        (signature,) = parsed.signatures
        parts = base64.b64decode(parsed.payload), signature.keyid, base64.b64decode(signature.sig)
    except ValueError:
        raise EnvelopeError("changed: it is not a DSSE envelope") from None
    if to_json(envelope.wrap(*parts)) != stored:
        raise EnvelopeError("changed: it is not byte for byte as written")
    return parts


def a_trusted_key_signed(
    payload: bytes, key_id: str, signature: bytes, trusted: Sequence[PublicKey]
) -> None:
    if not (key := next((key for key in trusted if key.id == key_id), None)):
        raise EnvelopeError(
            f"signed by key {digests.short(key_id)}, which is not trusted; get that key from its "
            "owner, and give it to --key or `ale key trust`"
        )
    if key.is_revoked:
        raise EnvelopeError(f"signed by key {digests.short(key_id)}, which has been revoked")
    if not key.has_signed(envelope.signed_message(payload), signature):
        raise EnvelopeError("changed: the signature does not match")


def payload_is_a_runlock_statement(payload: bytes) -> Statement:
    try:
        return Statement.model_validate_json(payload)
    except ValueError:
        raise EnvelopeError("not about an episode, or written by a newer release") from None


def files_are_those_signed(folder: Path, statement: Statement) -> Iterator[Problem]:
    signed = {subject.name: subject.digest.get("sha256") for subject in statement.subject}
    present = set(envelope.contents(folder))
    for name in sorted(present | set(signed)):
        path = f"{folder}/{name}"
        if name not in signed:
            yield Problem(name, "added")
        elif name not in present:
            yield Problem(name, "removed")
        elif not stat.S_ISREG(os.lstat(path).st_mode):
            yield Problem(name, "changed: it is no longer a plain file")
        elif digests.hex_of(digests.of_file(path)) != signed[name]:
            yield Problem(name, "changed")


def locate_episode(reference: Path, runs_dir: Path) -> Path:
    """An episode by its folder, or by its id among the runs in `runs_dir`."""
    by_id = [run / reference.name for run in runs_dir.glob("*/") if (run / reference.name).is_dir()]
    found = by_id if by_id and not reference.exists() else find_episodes(reference)
    if len(found) > 1:
        raise AleError(f"{reference} holds {len(found)} episodes; name one, such as {found[0]}")
    return found[0]
