"""`ale validate`: a task is sound if doing nothing scores 0 and its reference solution 1."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from appliance import digests
from appliance.documents import Record, write_json
from appliance.episode import provenance
from appliance.episode.engine import Engine
from appliance.harnesses.agent import Agent
from appliance.harnesses.nop import Nop
from appliance.harnesses.oracle import Oracle
from appliance.policy.admission import admit
from appliance.records import result, runlock
from appliance.records.events import Listener
from appliance.records.result import Status
from appliance.records.stored import Stored
from appliance.runs.conducting import execute_in_view
from appliance.runs.manifest import slot_id
from appliance.runs.run import Run, Terms, claim
from appliance.runs.slot import Slot
from appliance.taskspec import anchor
from appliance.taskspec.model import Task

FILE = "validation.json"


class Attempt(Record):
    episode_id: str
    status: Status
    rewards: dict[str, float] | None
    lock_path: str
    lock_digest: str
    result_path: str


class Notice(Record):
    code: Literal[
        "untouched_not_completed",
        "untouched_nonzero",
        "oracle_not_completed",
        "oracle_not_full",
    ]
    message: str


class Measurement(Record):
    """What the reference solution measured, beside the anchor that the task records."""

    metric: str
    value: float
    anchor: float | None


class TaskValidation(Record):
    name: str
    spec_hash: str
    passed: bool
    has_reference: bool = True
    failures: list[Notice]
    measured: Measurement | None
    untouched: Attempt | None
    oracle: Attempt | None


class Validation(Record):
    schema_version: Literal[1] = 1
    run_id: str
    engine: runlock.Framework
    tasks: list[TaskValidation]


async def validate(
    engine: Engine, folder: Path, tasks: list[Task], concurrency: int | None, listener: Listener
) -> Validation:
    for task in tasks:
        admit(task, engine.policy)
    pairs = [
        [Slot(slot_id(task.name, h.name), task, Agent(h)) for h in (Nop(), Oracle())]
        for task in tasks
    ]
    slots = [slot for pair in pairs for slot in pair[: 1 + pair[0].task.has_reference]]
    run = Run(engine, folder, slots, Terms(concurrency), listener)
    with claim(folder):
        await execute_in_view(run, engine.state)
    report = Validation(
        run_id=run.folder.name,
        engine=provenance.of_framework(),
        tasks=[_judge(a.task, _stored(folder, a), _stored(folder, b)) for a, b in pairs],
    )
    write_json(run.folder / FILE, report)
    return report


def _stored(run: Path, slot: Slot) -> Stored | None:
    return Stored(run / slot.record.id) if slot.record else None


def _judge(task: Task, untouched: Stored | None, oracle: Stored | None) -> TaskValidation:
    measured = _measurement(task, oracle)
    failures = [*_unearned(untouched), *(_unsolved(oracle, measured) if task.has_reference else ())]
    return TaskValidation(
        name=task.name,
        spec_hash=task.spec_hash,
        passed=not failures,
        has_reference=task.has_reference,
        failures=failures,
        measured=measured,
        untouched=_attempt(untouched),
        oracle=_attempt(oracle),
    )


def _unearned(untouched: Stored | None) -> Iterator[Notice]:
    if not untouched or untouched.result.failure:
        yield Notice(code="untouched_not_completed", message=_why_not_completed(untouched))
    elif reward := untouched.result.reward:
        yield Notice(code="untouched_nonzero", message=f"doing nothing scored {reward:g}, not 0")


def _unsolved(oracle: Stored | None, measured: Measurement | None) -> Iterator[Notice]:
    if not oracle or oracle.result.failure:
        yield Notice(code="oracle_not_completed", message=_why_not_completed(oracle))
    elif (reward := oracle.result.reward) != 1:
        message = f"the reference solution scored {reward:g}, not 1"
        if measured and measured.anchor is None:
            message = f'the anchor is null; write "value": {measured.value:.6g} in {anchor.FILE}'
        yield Notice(code="oracle_not_full", message=message)


def _why_not_completed(episode: Stored | None) -> str:
    failure = episode and episode.result.failure
    return f"{failure.status}: {failure.message}" if failure else "it was not started"


def _measurement(task: Task, oracle: Stored | None) -> Measurement | None:
    recorded = anchor.read_anchor(task.files)
    if not (recorded and oracle and recorded.metric in oracle.result.metrics):
        return None
    value = oracle.result.metrics[recorded.metric]
    return Measurement(metric=recorded.metric, value=value, anchor=recorded.value)


def _attempt(episode: Stored | None) -> Attempt | None:
    if not episode:
        return None
    return Attempt(
        episode_id=episode.id,
        status=episode.result.status,
        rewards=episode.result.rewards,
        lock_path=f"{episode.id}/{runlock.FILE}",
        lock_digest=digests.of_file(episode.folder / runlock.FILE),
        result_path=f"{episode.id}/{result.FILE}",
    )
