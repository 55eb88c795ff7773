"""Read a bundle, which is hostile. Nothing of it is written to a path that it names."""

import json
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Any, TypeVar

import pyrage
import zstandard
from pydantic import Field, ValidationError

from appliance import digests, limits
from appliance.documents import unique_keys
from appliance.errors import RefusedError
from appliance.reports.bundles import layout
from appliance.reports.bundles.layout import Numbers, Part, Text

P = TypeVar("P", bound=Part)

_WINDOW_BYTES = 128 * limits.MIB
_EXTENDED_HEADER_BYTES = 4 * limits.KIB
_RECORD_BYTES = 4 * limits.MIB
"""Of a lock, result or verification: these are parsed, which takes many times their size."""
_ALL_RECORDS_BYTES = 256 * limits.MIB


class RejectedError(RefusedError):
    def __init__(self, check: str, why: str) -> None:
        super().__init__(f"rejected (engine:{check}): {why}")


class LockedAgent(layout.Agent):
    settings: dict[str, Any] = {}


class LockedTask(Part):
    name: Text
    variant: Text
    spec_hash: Text
    content_digest: Text
    assets_digest: Text | None = None


class Host(Part):
    accelerator: Text


class Image(Part):
    stand_ins: list[Text] = []


class Lock(Part):
    agent: LockedAgent
    task: LockedTask
    host: Host | None = None
    image: Image | None = None


class Span(Part):
    phase: Text


class Ending(Part):
    episode_id: Text
    status: Text
    rewards: Numbers | None = None
    metrics: Numbers = {}
    failure: Part | None = None
    phases: Annotated[list[Span], Field(max_length=100)]


class Criterion(Part):
    name: Text
    score: float


class Verification(Part):
    criteria: Annotated[list[Criterion], Field(max_length=1000)]
    aggregates: Annotated[list[Criterion], Field(max_length=1000)] = []
    metrics: Numbers = {}


_FORMS: dict[str, type[Part]] = {
    "lock.json": Lock,
    "result.json": Ending,
    "verification.json": Verification,
}


@dataclass
class Bundle:
    hashes: dict[str, str] = field(default_factory=dict)
    records: dict[str, Part] = field(default_factory=dict)
    """By member."""

    def record(self, name: str, form: type[P]) -> P:
        if not isinstance(found := self.records.get(name), form):
            raise RejectedError("member_hashes", f"{name} is missing")
        return found


class _PlainMember(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_PlainMember":
        """tarfile reads an extended header whole, before its caller can refuse it."""
        member = super().frombuf(buf, encoding, errors)
        is_name = member.type in (tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME)
        is_plain = member.type in (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.DIRTYPE)
        if not (is_plain or (is_name and 0 <= member.size <= _EXTENDED_HEADER_BYTES)):
            raise RejectedError("format", f"{member.name!a:.100} is not a plain file")
        return member


def unpack(path: Path, identity: pyrage.x25519.Identity) -> Bundle:
    if not path.is_file():
        raise RefusedError(f"there is no file {path}")
    if path.stat().st_size > layout.PACKED_BYTES + limits.MIB:
        raise RejectedError("format", f"it is over {layout.PACKED_BYTES // limits.MIB} MiB")
    try:
        with TemporaryDirectory() as scratch, path.open("rb") as given:
            if given.peek(4).startswith(zstandard.FRAME_HEADER):
                return _read(given)
            if b"\n--- " not in given.read(limits.HTTP_HEAD_BYTES):  # age would read on for ever
                raise RejectedError("format", "it is neither age nor zstd")
            pyrage.decrypt_file(str(path), str(packed := Path(scratch, "packed")), [identity])
            with packed.open("rb") as file:
                return _read(file)
    except pyrage.DecryptError as error:
        raise RejectedError(
            "format", f"it was not encrypted to this board's key: {error}"
        ) from None
    except (zstandard.ZstdError, tarfile.TarError, OSError, RecursionError, ValueError) as error:
        raise RejectedError("format", f"it is damaged: {error!s:.200}") from None


def _read(packed: IO[bytes]) -> Bundle:
    bundle, parsed = Bundle(), 0
    most_members = layout.MOST_EPISODES * (len(layout.REQUIRED + layout.OPTIONAL) + 2) + 2
    stream = zstandard.ZstdDecompressor(max_window_size=_WINDOW_BYTES).stream_reader(packed)
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_PlainMember) as tar:
        for count, member in enumerate(tar, 1):
            if count > most_members or member.offset_data + member.size > layout.UNPACKED_BYTES:
                raise RejectedError("format", "it unpacks to more than a bundle may hold")
            if member.isdir():
                continue
            form = _form_of(member, bundle)
            if form and (parsed := parsed + member.size) > _ALL_RECORDS_BYTES:
                raise RejectedError("format", "its records are larger than a bundle's may be")
            content = tar.extractfile(member)
            data = content.read() if content else b""
            bundle.hashes[member.name] = digests.of_bytes(data)
            if form:
                bundle.records[member.name] = _parse(member.name, data, form)
    return bundle


def _form_of(member: tarfile.TarInfo, bundle: Bundle) -> type[Part] | None:
    named = layout.MEMBER.fullmatch(member.name)
    if (
        not (named or member.name == layout.MANIFEST)
        or member.name in bundle.hashes
        or member.issparse()
    ):
        raise RejectedError("member_hashes", f"{member.name!a:.100} has no place in a bundle")
    form = _FORMS.get(named[2]) if named else layout.Manifest
    most = _RECORD_BYTES if named and form else layout.MEMBER_BYTES
    if member.size < 0:
        raise RejectedError("format", f"it is damaged: {member.name} has a negative size")
    if member.size > most:
        raise RejectedError("format", f"{member.name} is over {most // limits.MIB} MiB")
    return form


def _parse(name: str, data: bytes, form: type[P]) -> P:
    try:
        return form.model_validate(json.loads(data, object_pairs_hook=unique_keys))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise RejectedError("format", f"{name}: {where:.100}: {first['msg']}") from None
