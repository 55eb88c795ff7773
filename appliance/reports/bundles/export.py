"""Pack a run's episodes as a bundle: tar, then zstd, then age. Each is verified first."""

import io
import os
import re
import tarfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyrage
import zstandard
from pydantic import ValidationError

from appliance import __version__, digests, limits
from appliance.documents import read_text, to_json, write_json
from appliance.errors import AleError, RefusedError
from appliance.records import envelope
from appliance.records.dialogue import Json
from appliance.records.keys import Keyring
from appliance.records.stored import Stored
from appliance.records.summary import Summary
from appliance.reports.bundles import conversion, layout, proof
from appliance.reports.report import Report, make_report
from appliance.runs.manifest import read_manifest
from appliance.taskspec.sets import TaskSet
from appliance.text import counted

KEY_VARIABLE = "ALE_SUBMISSION_PUBLIC_KEY"

_CREDENTIAL = re.compile("KEY|SECRET|TOKEN(?!S)|PASSWORD|CREDENTIAL|AUTH")
_SHORTEST_SECRET = 8


class DamagedError(AleError):
    """A record does not verify, or is too large for a bundle."""


@dataclass(frozen=True)
class Order:
    run: Path
    out: Path
    public_key: str | None = None
    challenge_file: Path | None = None
    harness: str | None = None
    model: str | None = None
    effort: str | None = None
    task_set: TaskSet | None = None
    allow_builtin: bool = False
    plaintext: bool = False


@dataclass
class _Contents:
    entries: list[Json] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    omitted: list[Json] = field(default_factory=list)


def export(order: Order, keyring: Keyring) -> Json:
    """Writes the bundle, its receipt and its signatures, and returns the receipt."""
    challenge = _challenge(order.challenge_file) if order.challenge_file else None
    recipient = None if order.plaintext else _recipient(order.public_key, challenge)
    if not order.out.parent.is_dir():
        raise RefusedError(f"there is no folder {order.out.parent}")
    if order.out.exists():
        raise RefusedError(
            f"{order.out} exists; a bundle that may have been handed in is not replaced"
        )
    report = make_report([order.run], keyring.trusted(), order.task_set)
    records = _chosen(report, order)
    stored = {record: Stored(report.folders[record.run, record.id]) for record in records}

    with TemporaryDirectory(dir=order.out.parent, prefix=".") as scratch:
        packed, contents = Path(scratch, "packed"), _Contents()
        with (
            packed.open("wb") as file,
            zstandard.ZstdCompressor(level=19, threads=-1).stream_writer(file) as compressing,
            tarfile.open(fileobj=compressing, mode="w|") as tar,
        ):
            for record, episode in stored.items():
                _add_episode(tar, contents, record, episode)
            manifest = _manifest(stored[records[0]], contents, challenge)
            contents.hashes[layout.MANIFEST] = _add(tar, layout.MANIFEST, to_json(manifest))
        if packed.stat().st_size > layout.PACKED_BYTES:
            raise DamagedError(
                f"the bundle is over {layout.PACKED_BYTES // limits.MIB} MiB; export fewer episodes"
            )
        final = packed.with_name("encrypted") if recipient else packed
        if recipient:
            pyrage.encrypt_file(str(packed), str(final), [recipient])
        receipt = _receipt(
            order, manifest, contents, packed, final, list(_warnings(report, records))
        )
        receipt["recipient_public_key"] = recipient and str(recipient)
        final.rename(order.out)

    receipt["receipt_hash"] = digests.of_value(receipt)
    write_json(order.out.with_name(f"{order.out.name}.receipt.json"), receipt)
    envelopes: Json = {
        record.id: digests.of_file(each.folder / envelope.FILE)
        if record.is_private
        else each.document(envelope.FILE)
        for record, each in stored.items()
    }
    proof.write_proof(
        order.out,
        proof.Provenance(members=contents.hashes, episodes=envelopes),
        keyring.signing_key(),
    )
    return receipt


def _challenge(path: Path) -> Json:
    try:
        challenge = layout.Challenge.model_validate_json(read_text(path))
    except ValidationError:
        raise RefusedError(
            f"{path} is not a challenge: it needs submission_id, challenge_token and nonce"
        ) from None
    if challenge.expires_at and challenge.expires_at.timestamp() < datetime.now(UTC).timestamp():
        raise RefusedError(f"the challenge in {path} has expired; ask for a new one")
    return challenge.model_dump(mode="json", exclude_unset=True)


def _recipient(given: str | None, challenge: Json | None) -> pyrage.x25519.Recipient:
    if not (key := given or os.environ.get(KEY_VARIABLE) or (challenge or {}).get("public_key")):
        raise RefusedError("give the leaderboard's key with --public-key, or ask for --plaintext")
    text = (
        read_text(Path(key)) if given and len(given) < 255 and Path(given).is_file() else str(key)
    )
    try:
        (found,) = set(re.findall(r"\bage1[a-z0-9]+", text.lower()))
        return pyrage.x25519.Recipient.from_str(found)
    except (ValueError, pyrage.RecipientError):
        raise RefusedError("the public key must be one of age's, which starts with age1") from None


def _chosen(report: Report, order: Order) -> list[Summary]:
    if report.rejected:
        raise DamagedError(
            f"{report.rejected[0].folder} does not verify: {report.rejected[0].problem}"
        )
    wanted = {name: getattr(order, name) for name in ("harness", "model", "effort")}
    records = [
        r for r in report.records if all(v in (None, getattr(r, n)) for n, v in wanted.items())
    ]
    agents = sorted({f"{r.agent} ({r.harness_version.split()[0]})" for r in records})
    if len(agents) != 1:
        found = "; ".join(agents) or "no episode"
        raise RefusedError(
            f"a bundle is of one agent, not {found}; choose with --harness, --model and --effort"
        )
    if records[0].harness in layout.SMOKE_HARNESSES and not order.allow_builtin:
        raise RefusedError(
            f"{records[0].harness} is no agent to be ranked; --allow-builtin exports it"
        )
    if len({record.id for record in records}) < len(records):
        raise RefusedError("two episodes have the same id")
    if len(records) > layout.MOST_EPISODES:
        raise RefusedError(f"a bundle holds at most {layout.MOST_EPISODES:,} episodes")
    return sorted(records, key=lambda record: f"{record.id}/")


def _secrets(run: Path) -> list[str]:
    """Of this environment: those named like credentials, and those that the run was given."""
    given = described.experiment.env if (described := read_manifest(run)) else []
    values = (
        v for name, v in os.environ.items() if name in given or _CREDENTIAL.search(name.upper())
    )
    return sorted(
        {value for value in values if len(value) >= _SHORTEST_SECRET}, key=len, reverse=True
    )


def _add_episode(
    tar: tarfile.TarFile, contents: _Contents, record: Summary, stored: Stored
) -> None:
    secrets = _secrets(stored.folder.parent)
    converted = conversion.convert(stored, is_private=record.is_private)
    converted = conversion.scrubbed(converted, secrets)
    members = {name: to_json(value) for name, value in converted.items()}
    for name in () if record.is_private else layout.OPTIONAL:
        if (stored.folder / name).exists():
            members[name] = conversion.optional_member(stored, name, secrets)
    hashes = {}
    for name, data in sorted(members.items()):
        path = f"episodes/{record.id}/{name}"
        if len(data) <= layout.MEMBER_BYTES or name in layout.REQUIRED:
            hashes[name] = contents.hashes[path] = _add(tar, path, data)
        else:
            sizes = {"bytes": len(data), "cap_bytes": layout.MEMBER_BYTES}
            contents.omitted.append({"episode_id": record.id, "member": name, **sizes})
    task, ended = converted["lock.json"]["task"], converted["result.json"]
    entry = {"episode_id": record.id, "task_name": task["name"], "members": hashes}
    entry |= {key: task[key] for key in ("variant", "spec_hash", "content_digest")}
    entry |= {key: ended[key] for key in ("status", "rewards", "metrics") if ended[key] is not None}
    contents.entries.append(entry)


def _add(tar: tarfile.TarFile, name: str, data: bytes) -> str:
    if len(data) > layout.MEMBER_BYTES:
        raise DamagedError(
            f"{name} is over a bundle's limit of {layout.MEMBER_BYTES // limits.MIB} MiB"
        )
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))
    return digests.of_bytes(data)


def _manifest(first: Stored, contents: _Contents, challenge: Json | None) -> Json:
    lock = conversion.convert(first, is_private=True)["lock.json"]
    lock = conversion.scrubbed(lock, _secrets(first.folder.parent))
    origin = "challenge_issued" if challenge else "self_hosted_offline"
    engine = {key: lock["framework"][key] for key in ("commit", "version")}
    return {
        "manifest_version": layout.SCHEMA,
        "exporter": {"name": "ale-robotics-export", "version": __version__},
        "benchmark": {"name": "ale-robotics", "version": "v0.5"},
        "submission_id": challenge["submission_id"] if challenge else str(uuid.uuid4()),
        "submission_origin": "smoke"
        if lock["agent"]["harness"] in layout.SMOKE_HARNESSES
        else origin,
        "challenge": challenge,
        "agent": {key: lock["agent"][key] for key in layout.Agent.model_fields},
        "engine": engine | {"ale_verify_content_hash": lock["ale_verify"]["content_hash"]},
        "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "episodes": contents.entries,
    }


def _warnings(report: Report, records: list[Summary]) -> Iterator[str]:
    yield from report.remarks()
    unfinished = [r for r in records if r.status != "completed"]
    numbers = {
        "with a grade that this format drops, as they did not complete": sum(
            bool(r.reward) for r in unfinished
        ),
        "emulated, or on stand-in images": sum(bool(r.conditions) for r in records),
        "regraded, and given the first episode's agent phase": sum(
            bool(r.regrade_of) for r in records
        ),
        "flagged": sum(bool(r.flags) for r in records),
        "of a private set, with no trajectories or messages": sum(r.is_private for r in records),
    }
    yield from (
        f"{counted(number, 'episode')} {what}" for what, number in numbers.items() if number
    )


def _receipt(
    order: Order,
    manifest: Json,
    contents: _Contents,
    packed: Path,
    final: Path,
    warnings: list[str],
) -> Json:
    is_encrypted = final != packed
    return {
        "bundle_schema": layout.SCHEMA,
        "output": str(order.out),
        "encryption": "age" if is_encrypted else "none",
        "members": sorted(contents.hashes),
        "plaintext_member_hashes": contents.hashes,
        "compressed_sha256": digests.of_file(packed),
        "compressed_bytes": packed.stat().st_size,
        "encrypted_sha256": digests.of_file(final) if is_encrypted else None,
        "encrypted_bytes": final.stat().st_size if is_encrypted else None,
        "challenge_bound": bool(manifest["challenge"]),
        **{key: manifest[key] for key in ("submission_id", "submission_origin", "agent")},
        "episodes": [{key: e[key] for key in ("episode_id", "status")} for e in contents.entries],
        "omitted_members": contents.omitted,
        "warnings": warnings,
    }
