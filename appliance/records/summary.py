"""The facts about an episode that lists and reports need, and which of its records counts."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json, to_json

from appliance.records import result, runlock
from appliance.records.dialogue import Json


class Summary(NamedTuple):
    run: str
    id: str
    slot: str
    task: str
    task_version: str
    labels: str
    """As JSON."""
    task_set: str | None
    """Its digest."""
    is_private: bool
    harness: str
    harness_version: str
    model: str | None
    effort: str | None
    terms: str
    """Differs between episodes with different policies, limits or servers."""
    status: str
    reward: float | None
    ratio: float | None
    """Against the task's anchor; or the reward, if it has none."""
    started: float
    finished: float
    agent_sec: float | None
    tokens: int | None
    cost: float | None
    """None is unknown. With no model, it and `tokens` are 0."""
    flags: str
    conditions: str
    """What sets it apart from an ordinary episode: emulation, an unguarded grader, stand-ins."""
    regrade_of: str | None
    has_snapshot: bool
    measured: float | None = None
    bar: float | None = None
    """What the task's metric came to, and what it must reach, if its grader names a bar."""

    @property
    def agent(self) -> str:
        return agent_label(self.harness, self.model, self.effort)


def agent_label(harness: str, model: str | None, effort: str | None) -> str:
    return " · ".join(filter(None, (harness, model, effort)))


def task_version(spec_hash: str, content_digest: str, assets_digest: str | None) -> str:
    return "-".join(digest[7:19] for digest in (spec_hash, content_digest, assets_digest) if digest)


def read_summary(folder: str | Path) -> Summary | None:
    """None if its records cannot be read. It skips their models, which are several times slower."""
    try:
        lock, ended = (_read(f"{folder}/{name}") for name in (runlock.FILE, result.FILE))
        return _summarise(lock, ended)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _read(path: str) -> Json:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        document: Json = from_json(file.read())
        return document


def _summarise(lock: Json, ended: Json) -> Summary:
    task = lock["regrade"]["grader"] if lock["regrade"] else lock["task"]
    agent, usage = lock["agent"], ended.get("usage")
    reward = ended["rewards"]["reward"] if ended["rewards"] else None
    acting = [span["duration_ms"] / 1000 for span in ended["phases"] if span["phase"] == "agent"]
    entered = any(each["action"] in ("shell", "control") for each in lock.get("interventions", ()))
    paused = sum(
        each["paused_sec"] or 0
        for each in lock.get("interventions", ())
        if each["phase"] == "agent"
    )
    conditions = {
        "emulated": (lock["host"] or {}).get("accelerator") == "tcg",
        "unguarded": lock.get("waived"),
        "stand-in": any(machine["image"].get("stand_ins") for machine in lock["machines"]),
    }
    task_set, gateway = lock.get("task_set") or {}, lock.get("gateway") or {}
    return Summary(
        run=lock["run_id"],
        id=lock["episode_id"],
        slot=lock.get("slot") or lock["episode_id"],
        task=task["name"],
        task_version=task_version(task["spec_hash"], task["content_digest"], task["assets_digest"]),
        labels=to_json(task.get("labels", {})).decode(),
        task_set=task_set.get("digest"),
        is_private=task_set.get("private", False),
        harness=agent["harness"],
        harness_version=f"{agent['version']} {(agent['integrity'] or '')[7:15]}".strip(),
        model=agent["model"],
        effort=agent["settings"].get("effort"),
        terms=str(
            (
                lock["policy"]["digest"][:19],
                gateway.get("base_url"),
                *gateway.get("limits", {}).values(),
            )
        ),
        status=ended["status"],
        reward=reward,
        ratio=None
        if reward is None
        else ended["metrics"].get("ratio", reward)
        if task.get("metric")
        else reward,
        started=datetime.fromisoformat(ended["started_at"]).timestamp(),
        finished=datetime.fromisoformat(ended["finished_at"]).timestamp(),
        agent_sec=sum(acting) - paused if acting else None,
        tokens=_tokens(usage) if usage else 0,
        cost=usage["cost_usd"] if usage else 0.0,
        flags=" ".join([flag["code"] for flag in ended["flags"]] + ["operator_entered"] * entered),
        conditions=", ".join(name for name, holds in conditions.items() if holds),
        regrade_of=lock["regrade"]["episode_id"] if lock["regrade"] else None,
        has_snapshot=bool(lock["snapshot"]),
        measured=ended["metrics"].get(task.get("metric")),
        bar=ended["metrics"].get("bar"),
    )


def _tokens(usage: Json) -> int | None:
    known = usage["input_tokens"] is not None
    return usage["input_tokens"] + usage["output_tokens"] if known else None


def standing(records: Iterable[Summary]) -> list[Summary]:
    """One for each slot: its latest record that has a score, or else its latest.

    A regrade stands with the time, cost and conditions of the episode that it grades again.
    """
    by_slot: dict[tuple[str, str], Summary] = {}
    by_id: dict[tuple[str, str], Summary] = {}
    for record in sorted(records, key=lambda record: record.finished):
        if record.regrade_of and (first := by_id.get((record.run, record.regrade_of))):
            record = record._replace(
                agent_sec=first.agent_sec,
                tokens=first.tokens,
                cost=first.cost,
                conditions=first.conditions or record.conditions,
            )
        by_id[record.run, record.id] = record
        before = by_slot.get(slot := (record.run, record.slot))
        if not before or before.reward is None or record.reward is not None:
            by_slot[slot] = record
    return list(by_slot.values())
