"""Read what a grader wrote. Anything doubtful is no score at all, never a zero."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any, NoReturn, Self

from appliance import limits
from appliance.documents import read_text, to_json, unique_keys
from appliance.errors import GraderError, InvalidFileError

REWARD = "reward.json"
VERIFICATION = "verification.json"


@dataclass(frozen=True)
class Verdict:
    reward: float
    verification: dict[str, Any]

    @classmethod
    def zero(cls, diagnostic: str) -> Self:
        return cls(0.0, {"reward": 0.0, "diagnostic": diagnostic})

    @property
    def metrics(self) -> dict[str, float]:
        given = self.verification.get("metrics")
        pairs = given.items() if isinstance(given, dict) else ()
        return {name: float(value) for name, value in pairs if _is_number(value)}


def read_verdict(folder: Path) -> Verdict:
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
    return Verdict(reward, details | {"reward": reward})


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
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308
