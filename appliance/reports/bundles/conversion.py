"""An episode's records in a bundle's older form, less what must not leave the lab."""

import json
from collections.abc import Collection
from typing import Any

from appliance.documents import to_json
from appliance.records import events, result, runlock
from appliance.records.dialogue import Json
from appliance.records.stored import Stored

_WITHHELD = "withheld: the task set is private"
_FOR_THE_SCORE = ("anchor_recorded", "match_lock_ok", "ratio")
_SCORE_PHASES = ("verify", "result")


def convert(stored: Stored, *, is_private: bool) -> dict[str, Any]:
    """The required members, by name. In that form only a completed episode has a reward."""
    lock, ended = stored.document(runlock.FILE), stored.document(result.FILE)
    lock["agent"]["family"] = "policy" if lock["agent"]["harness"] == "builtin" else "autonomous"
    for task in filter(None, (lock["task"], (lock["regrade"] or {}).get("grader"))):
        task |= {"variant": "base", "source": task["source"] | {"path": "<local>"}}
    if lock["regrade"]:
        lock["task"] = lock["regrade"]["grader"]  # the version that gave this score
        ended["phases"] = _agents_phases(stored) + [
            p for p in ended["phases"] if p["phase"] in _SCORE_PHASES
        ]
    diagnostic = str(stored.document("verification.json").get("diagnostic", ""))
    if is_private:
        diagnostic = _WITHHELD
        _withhold(lock, ended)
    members = {runlock.FILE: lock, result.FILE: ended}
    if ended["status"] != "completed":
        ended |= {"rewards": None, "metrics": {}}
        return members
    common = {"source": "check", "weight": 1.0, "reasoning": diagnostic}
    verification = {
        "schema_version": 1,
        "status": "completed",
        "criteria": [common | {"name": n, "score": score} for n, score in ended["rewards"].items()],
        "aggregates": [],
        "metrics": ended["metrics"],
        "failure": None,
    }
    return members | {"verification.json": verification}


def _agents_phases(stored: Stored) -> list[Json]:
    """A regrade has no agent phase of its own."""
    while regrade := stored.lock.regrade:
        stored = Stored(stored.folder.with_name(regrade.episode_id))
    return [
        p for p in stored.document(result.FILE).get("phases", ()) if p["phase"] not in _SCORE_PHASES
    ]


def _withhold(lock: Json, ended: Json) -> None:
    kept = (*_FOR_THE_SCORE, lock["task"].get("metric"))
    ended["metrics"] = {name: value for name, value in ended["metrics"].items() if name in kept}
    if ended["rewards"]:
        ended["rewards"] = {"reward": ended["rewards"]["reward"]}
    lock["steps"] = []
    for machine in lock["machines"]:
        machine["step"] = None
    if snapshot := lock["snapshot"]:
        snapshot["alive"] = None
    for told in (ended["failure"], snapshot and snapshot["agent_failure"], *ended["flags"]):
        if told:
            told["message"] = _WITHHELD


def optional_member(stored: Stored, name: str, secrets: Collection[str]) -> bytes:
    if name == events.FILE:
        lines = (
            json.dumps(scrubbed(line, secrets), sort_keys=True, separators=(",", ":"))
            for line in stored.trace(name)
        )
        return "".join(f"{line}\n" for line in lines).encode()
    return to_json(scrubbed(stored.document(name), secrets))


def scrubbed(value: Any, secrets: Collection[str]) -> Any:
    """Secrets are found by their values, wherever they are."""
    if isinstance(value, dict):
        return {scrubbed(key, secrets): scrubbed(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, "<redacted>")
    return value
