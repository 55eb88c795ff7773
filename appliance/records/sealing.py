"""Write an episode's last files and sign its folder, also after its process has died."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from appliance.documents import read_record, write_json
from appliance.records import envelope, events, result, runlock
from appliance.records.dialogue import Json
from appliance.records.result import Failure, MachineOutcome, PhaseSpan, Result, Status, Usage
from appliance.records.runlock import RunLock
from appliance.records.stored import Stored

INTERRUPTED = "HostInterrupted"


def seal(folder: Path, finished: Result, lock: RunLock, key: Ed25519PrivateKey) -> None:
    write_json(folder / result.FILE, finished)
    write_json(folder / runlock.FILE, lock)
    (folder / runlock.DRAFT).unlink(missing_ok=True)
    envelope.sign(folder, finished.episode_id, key)


def seal_interrupted(folder: Path, key: Ed25519PrivateKey) -> None:
    """It gets no score, even if it had one: nothing vouches for what is in an unsigned folder."""
    draft = next((folder / n for n in (runlock.FILE, runlock.DRAFT) if (folder / n).exists()), None)
    if not draft:
        with suppress(OSError):
            folder.rmdir()  # if it had only just been made
        return
    lock, stored = read_record(draft, RunLock), Stored(folder)
    for name in ("reward.json", "verification.json"):
        (folder / name).unlink(missing_ok=True)
    happened = list(stored.trace(events.FILE))
    times = [datetime.fromisoformat(line["timestamp"]) for line in happened] or [datetime.now(UTC)]
    totals = [line["totals"] for line in stored.trace(events.TRANSPORT) if "totals" in line]
    failure = Failure(
        status=Status.ENV_ERROR,
        error_type=INTERRUPTED,
        message="the controller was killed, or its host went down",
        phase=happened[-1]["phase"] if happened else None,
    )
    finished = Result(
        episode_id=lock.episode_id,
        status=failure.status,
        rewards=None,
        metrics={},
        usage=Usage(**totals[-1]) if totals else None,
        failure=failure,
        flags=[],
        started_at=times[0],
        finished_at=times[-1],
        phases=list(_spans(happened)),
        sandboxes=[MachineOutcome(roles=[machine.role]) for machine in lock.machines],
    )
    seal(folder, finished, lock, key)


def _spans(happened: list[Json]) -> Iterator[PhaseSpan]:
    for line in happened:
        if line["kind"] == "phase_finished":
            ended = datetime.fromisoformat(line["timestamp"])
            began = ended - timedelta(milliseconds=line["duration_ms"])
            yield PhaseSpan.model_validate(line | {"started_at": began, "finished_at": ended})
