"""`lock.dsse.json`: an in-toto Statement about every file of an episode, in a DSSE envelope."""

import base64
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ConfigDict, Field

from appliance import digests
from appliance.documents import Record, to_json, write_json
from appliance.records import runlock
from appliance.records.keys import PublicKey

FILE = "lock.dsse.json"
PAYLOAD_TYPE = "application/vnd.in-toto+json"

_MOST_FLUSHED_SINGLY = 200


class Named(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Subject(Record):
    name: str
    digest: dict[Literal["sha256"], str]


class Predicate(Record):
    episode_id: str
    lock_digest: str


class AnyStatement(Named):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(
        default="https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: list[Subject]


class Statement(AnyStatement):
    predicate_type: Literal["urn:ale-appliance:runlock:1"] = Field(
        default="urn:ale-appliance:runlock:1", alias="predicateType"
    )
    predicate: Predicate


class Signature(Record):
    keyid: str
    sig: str


class Envelope(Named):
    payload_type: str = Field(default=PAYLOAD_TYPE, alias="payloadType")
    payload: str
    signatures: tuple[Signature]


def signed_message(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def wrap(payload: bytes, key_id: str, signature: bytes) -> Envelope:
    signatures = (Signature(keyid=key_id, sig=base64.b64encode(signature).decode()),)
    return Envelope(payload=base64.b64encode(payload).decode(), signatures=signatures)


def contents(folder: Path) -> Iterator[str]:
    """Everything below `folder` that is not a directory, less the envelope. No link is followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif prefix + entry.name != FILE:
                    yield prefix + entry.name


def sign(folder: Path, episode_id: str, key: Ed25519PrivateKey) -> None:
    files = {name: digests.of_file(folder / name) for name in sorted(contents(folder))}
    _flush(folder, list(files))
    statement = Statement(
        subject=[Subject(name=n, digest={"sha256": digests.hex_of(d)}) for n, d in files.items()],
        predicate=Predicate(episode_id=episode_id, lock_digest=files[runlock.FILE]),
    )
    write_json(folder / FILE, signed(statement, key))


def signed(statement: Record, key: Ed25519PrivateKey) -> Envelope:
    payload = to_json(statement)
    return wrap(payload, PublicKey.of(key.public_key()).id, key.sign(signed_message(payload)))


def _flush(folder: Path, names: list[str]) -> None:
    """A signature must not reach the disk before what it signs, or a power cut would break it."""
    if len(names) > _MOST_FLUSHED_SINGLY:
        os.sync()
        return
    for name in names:
        with (folder / name).open("rb") as file:
            os.fsync(file.fileno())
