"""A lab's own leaderboard: one-use challenges, checked submissions, and attestations."""

import secrets
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import pyrage

from appliance import digests
from appliance.documents import Record, read_record, read_text, write_atomically, write_json
from appliance.errors import AleError, RefusedError
from appliance.host import locks
from appliance.records.dialogue import Json
from appliance.records.keys import PublicKey
from appliance.records.summary import agent_label
from appliance.reports import estimates
from appliance.reports.bundles import checks, layout, proof
from appliance.reports.bundles.unpacking import RejectedError, unpack
from appliance.reports.estimates import Estimate
from appliance.taskspec.sets import TaskSet, load_set

Trust = Literal["verified", "validated", "self-reported"]
TRUST: tuple[Trust, ...] = ("verified", "validated", "self-reported")


class Issued(Record):
    format: Literal[1] = 1
    secret_digest: str
    task_set: str
    expires_at: datetime


class Attestation(Record):
    method: Literal["official_rerun"] = "official_rerun"
    evidence_hash: str
    by: str
    at: datetime


class Submission(Record):
    format: Literal[1] = 1
    id: str
    received_at: datetime
    bundle_digest: str
    task_set: str
    task_set_digest: str
    agent: str
    conditions: list[str]
    score: Estimate
    tasks: int
    ratios: dict[str, list[float]]
    not_trials: int
    doubts: list[str]
    signed_by: str | None
    attestation: Attestation | None = None

    @property
    def trust(self) -> Trust:
        return "self-reported" if self.doubts else "verified" if self.attestation else "validated"


class Board:
    """A folder of small files. A submission's is named for its challenge, which is so one-use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def challenge(self, task_set: TaskSet, days: float) -> Json:
        name, token, nonce = str(uuid.uuid4()), secrets.token_urlsafe(32), secrets.token_hex(16)
        expires_at = datetime.now(UTC).replace(microsecond=0) + timedelta(days=days)
        task_set.write(self._file("sets", task_set.digest, ".toml"))
        issued = Issued(
            secret_digest=digests.of_value([token, nonce]),
            task_set=task_set.digest,
            expires_at=expires_at,
        )
        write_json(self._file("challenges", name), issued)
        given = layout.Challenge(
            submission_id=name, challenge_token=token, nonce=nonce, expires_at=expires_at
        )
        about = {"public_key": str(self._identity().to_public()), "task_set": task_set.title}
        return given.model_dump(mode="json") | about

    def add(self, path: Path, task_set: TaskSet | None, trusted: Sequence[PublicKey]) -> Submission:
        """Raises RejectedError, storing nothing. `task_set` is for a bundle with no challenge."""
        bundle = unpack(path, self._identity())
        manifest = bundle.record(layout.MANIFEST, layout.Manifest)
        if issued := self._issued(manifest):
            task_set = load_set(self._file("sets", issued.task_set, ".toml"))
        if not task_set:
            raise AleError("the bundle has no challenge to say which set it is of; give --task-set")
        found = checks.check(bundle, manifest, task_set)
        signature = proof.check_proof(path, trusted)
        if signature.key_id and signature.problems:
            raise RejectedError("signature", "the signatures beside it are of another bundle")
        effort = "/".join(sorted(found.efforts))
        submission = Submission(
            id=manifest.submission_id if issued else digests.short(bundle.hashes[layout.MANIFEST]),
            received_at=datetime.now(UTC),
            bundle_digest=digests.of_file(path),
            task_set=task_set.title,
            task_set_digest=task_set.digest,
            agent=agent_label(manifest.agent.harness, manifest.agent.model, f"{effort:.60}"),
            conditions=sorted(found.conditions),
            score=estimates.macro_mean(
                [found.ratios.get(n, []) for n in task_set.members], task_set.scoring.cap
            ),
            tasks=len(task_set.tasks),
            ratios=found.ratios,
            not_trials=found.not_trials,
            doubts=sorted(found.doubts)[:100] + ["challenge: it has none"] * (not issued),
            signed_by=signature.key_id,
        )
        with locks.exclusive(self._folder):
            if (file := self._file("submissions", submission.id)).exists():
                raise RejectedError(
                    "challenge", "it has been handed in already, or its challenge used"
                )
            write_json(file, submission)
        return submission

    def attest(self, reference: str, evidence: Path, by: str) -> Submission:
        """`evidence` is the receipt of the maintainer's own rerun."""
        matches = [
            each for each in self.submissions() if each.id.startswith(reference.strip().lower())
        ]
        if len(matches) != 1:
            raise AleError(f"{reference!r} does not name one submission; see `ale board show`")
        (submission,), rerun = matches, read_record(evidence, _Receipt)
        if submission.trust != "validated":
            raise RefusedError(
                f"only a validated submission can be attested, and this one is {submission.trust}"
            )
        if rerun.encrypted_sha256 == submission.bundle_digest:
            raise RefusedError("that is the submission's own receipt; give that of your rerun")
        done = Attestation(evidence_hash=rerun.encrypted_sha256, by=by, at=datetime.now(UTC))
        attested = submission.model_copy(update={"attestation": done})
        write_json(self._file("submissions", submission.id), attested)
        return attested

    def submissions(self) -> list[Submission]:
        """By task set, then by trust, then best first."""
        found = [read_record(file, Submission) for file in self._folder.glob("submissions/*.json")]
        return sorted(
            found,
            key=lambda s: (s.task_set, s.task_set_digest, TRUST.index(s.trust), -s.score.value),
        )

    def _issued(self, manifest: layout.Manifest) -> Issued | None:
        if not (given := manifest.challenge):
            return None
        file = self._file("challenges", given.submission_id)
        issued = read_record(file, Issued) if file.exists() else None
        is_ours = issued and issued.secret_digest == digests.of_value(
            [given.challenge_token, given.nonce]
        )
        if not (issued and is_ours and given.submission_id == manifest.submission_id):
            raise RejectedError("challenge", "this board did not issue its challenge")
        if issued.expires_at < datetime.now(UTC):
            raise RejectedError("challenge", "its challenge has expired")
        return issued

    def _identity(self) -> pyrage.x25519.Identity:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with locks.exclusive(self._folder):
            if not (file := self._folder / "identity.age").exists():
                write_atomically(file, f"{pyrage.x25519.Identity.generate()}\n".encode(), 0o600)
        return pyrage.x25519.Identity.from_str(read_text(file).strip())

    def _file(self, kind: str, name: str, suffix: str = ".json") -> Path:
        """By a digest of the name, which may be a stranger's."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        (self._folder / kind).mkdir(exist_ok=True)
        return self._folder / kind / (digests.hex_of(digests.of_value(name))[:32] + suffix)


class _Receipt(Record):
    encrypted_sha256: str
