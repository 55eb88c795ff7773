"""Read what a grader wrote. Anything doubtful is no score at all, never a zero."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from statistics import fmean
from typing import Any, NoReturn, Self

from appliance import limits
from appliance.documents import read_text, to_json, unique_keys
from appliance.errors import GraderError, InvalidFileError

REWARD = "reward.json"
VERIFICATION = "verification.json"
NAMED_REWARDS = "rewards.json"

_REWARD_TEXT = "reward.txt"


@dataclass(frozen=True)
class Verdict:
    rewards: dict[str, float]
    """As the grader named them. There are none if the agent broke the grader."""
    verification: dict[str, Any]

    @classmethod
    def of(cls, rewards: dict[str, float], **details: Any) -> Self:
        return cls(rewards, details | {"reward": _headline(rewards)})

    @classmethod
    def zero(cls, diagnostic: str) -> Self:
        return cls.of({}, diagnostic=diagnostic)

    @property
    def reward(self) -> float:
        return _headline(self.rewards)

    @property
    def metrics(self) -> dict[str, float]:
        given = self.verification.get("metrics")
        pairs = given.items() if isinstance(given, dict) else ()
        return {name: float(value) for name, value in pairs if _is_number(value)}


def _headline(rewards: dict[str, float]) -> float:
    """The one figure that reports count."""
    return rewards.get("reward", rewards.get("overall", fmean(rewards.values() or [0])))


def read_verdict(folder: Path) -> Verdict:
    """By ALE's rule: one reward from 0 to 1, rounded."""
    if not (folder / REWARD).is_file():
        raise GraderError(f"the grader wrote no /logs/verifier/{REWARD}")
    details = rewards = _read_object(folder / REWARD)
    if not all(map(_is_number, rewards.values())):
        raise GraderError(f"the grader's {REWARD} must hold only numbers")
    reward = _reward_in(rewards, REWARD)
    if (folder / VERIFICATION).exists():
        details = _read_object(folder / VERIFICATION)
        if _reward_in(details, VERIFICATION) != reward:
            raise GraderError(f"the grader's {REWARD} and {VERIFICATION} disagree on the reward")
    return Verdict({"reward": reward}, details | {"reward": reward})


def read_named_rewards(folder: Path) -> Verdict:
    """By the rule of `task.yaml`: every criterion and aggregate is a reward."""
    if not (folder / NAMED_REWARDS).is_file():
        raise GraderError(f"the grader wrote no {NAMED_REWARDS}")
    written = _read_object(folder / NAMED_REWARDS)
    rewards, metrics = _rewards(written.get("rewards"), NAMED_REWARDS), written.get("metrics", {})
    details: dict[str, Any] = {"metrics": metrics}
    if (folder / VERIFICATION).exists():
        details = _read_object(folder / VERIFICATION)
        if (_scores(details), details.get("metrics")) != (rewards, metrics):
            raise GraderError(f"the grader's {NAMED_REWARDS} and {VERIFICATION} disagree")
    return Verdict(rewards, details | {"reward": _headline(rewards)})


def read_harbor_rewards(folder: Path) -> Verdict:
    """By Harbor's rule: any finite numbers, as they are."""
    if (folder / REWARD).is_file():
        written = _read_object(folder / REWARD).items()
        rewards = _rewards({n: int(v) if isinstance(v, bool) else v for n, v in written}, REWARD)
    elif (folder / _REWARD_TEXT).is_file():
        try:
            rewards = _rewards({"reward": float(read_text(folder / _REWARD_TEXT))}, _REWARD_TEXT)
        except (ValueError, InvalidFileError):
            raise GraderError(f"the grader's {_REWARD_TEXT} must hold one number") from None
    else:
        raise GraderError(f"the grader wrote neither /logs/verifier/{_REWARD_TEXT} nor {REWARD}")
    return Verdict.of(rewards)


def read_evaluation(returned: object) -> Verdict:
    """By ALE-V1's rule: a number, the first of a list, or a mapping's `score` or `final_score`."""
    score = returned[0] if isinstance(returned, list) and returned else returned
    if isinstance(score, dict):
        score = score.get("score", score.get("final_score"))
    if not (isinstance(score, int | float) and 0 <= score <= 1):
        raise GraderError(f"evaluate must return a score from 0 to 1, not {returned!r:.200}")
    try:
        _require_shallow(returned)
        return Verdict.of({"reward": float(score)}, returned=json.loads(to_json(returned)))
    except ValueError:
        return Verdict.of({"reward": float(score)})


def _rewards(written: object, name: str) -> dict[str, float]:
    if not (isinstance(written, dict) and written and all(map(_is_number, written.values()))):
        raise GraderError(f"the rewards in the grader's {name} must be finite numbers, one or more")
    return {key: float(value) for key, value in written.items()}


def _scores(record: dict[str, Any]) -> dict[str, float] | None:
    try:
        named = {each["name"]: each["score"] for each in record["criteria"] + record["aggregates"]}
        return named if record["status"] == "completed" else None
    except (KeyError, TypeError):
        return None


def _reward_in(document: dict[str, Any], name: str) -> float:
    reward = document.get("reward")
    if not (_is_number(reward) and 0 <= document["reward"] <= 1):
        raise GraderError(f"the reward in {name} must be a number from 0 to 1, not {reward!r:.80}")
    return abs(float(Decimal(repr(reward)).quantize(Decimal("0.01"), ROUND_HALF_UP)))


def _read_object(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(
            read_text(path),
            object_pairs_hook=unique_keys,
            parse_constant=_refuse,
            parse_float=_finite,
        )
        _require_shallow(document)
    except InvalidFileError as error:
        raise GraderError(f"the grader's {path.name}: {error.findings[0].message}") from None
    except (ValueError, RecursionError) as error:
        raise GraderError(f"the grader's {path.name} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise GraderError(f"the grader's {path.name} must hold a JSON object")
    storable: dict[str, Any] = json.loads(to_json(document))  # JSON can escape what UTF-8 lacks
    return storable


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a finite number")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


def _require_shallow(value: object, depth: int = 0) -> None:
    if depth > limits.VERDICT_DEPTH:
        raise ValueError(f"it is nested more than {limits.VERDICT_DEPTH} levels deep")
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _require_shallow(child, depth + 1)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
