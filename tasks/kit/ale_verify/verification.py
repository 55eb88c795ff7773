"""The grader's record, as tasks with a `task.yaml` write it: named criteria and their means."""

import json
import math
import os
from collections.abc import Iterable, Mapping

from .errors import ConfigurationError, JudgeError
from .result import replace_file
from .values import AggregateResult, CheckResult, CriterionResult, require_number

_MAX_REASONING_CHARACTERS = 10_000


class Verification:
    """Its record is rewritten after each call, so a grader that dies leaves what it had found."""

    def __init__(self) -> None:
        try:
            self._verdict_path = os.environ["ALE_VERDICT_PATH"]
            self._record_path = os.environ["ALE_VERIFICATION_PATH"]
        except KeyError as missing:
            advice = "with a task.toml, call ale_verify.write"
            raise ConfigurationError(f"{missing} is not set; {advice}") from None
        self._status = "in_progress"
        self._criteria: dict[str, CriterionResult] = {}
        self._aggregates: dict[str, AggregateResult] = {}
        self._metrics: dict[str, float] = {}
        self._save()

    def check(self, name: str, result: CheckResult, *, weight: float = 1.0) -> float:
        self._require_new(name)
        if not isinstance(result, CheckResult):
            raise ConfigurationError(f"{name} needs a CheckResult, not {result!r}")
        self._criteria[name] = CriterionResult(
            name=name,
            source="check",
            score=result.score,
            weight=_weight(weight),
            reasoning=str(result.diagnostic)[:_MAX_REASONING_CHARACTERS],
            raw_value=result.raw_value,
            judge_invocation_id=None,
            evidence=result.evidence,
        )
        self._save()
        return float(result.score)

    def stat(self, name: str, value: float) -> float:
        self._require_new(name)
        self._metrics[name] = require_number(value, name)
        self._save()
        return self._metrics[name]

    def judge(self, kind: str, name: str, **_: object) -> float:
        self._status = "failed"
        self._save(failure := f"{name} asks for an {kind} judge, and no model judges here")
        raise JudgeError(failure)

    def aggregate(
        self,
        name: str,
        *,
        inputs: Iterable[str] | None = None,
        weights: Mapping[str, float] | None = None,
    ) -> float:
        """The weighted mean of `inputs`: by default, of every criterion."""
        self._require_new(name)
        known = self._criteria | self._aggregates
        names = list(self._criteria if inputs is None else inputs)
        if not names or not (set(weights or ()) <= set(names) <= set(known)):
            raise ConfigurationError(f"{name} needs inputs that exist, and weights only for those")
        used = {n: _weight((weights or {}).get(n, known[n].get("weight", 1))) for n in names}
        if not (total := math.fsum(used.values())):
            raise ConfigurationError(f"the weights of {name} are all 0")
        score = math.fsum(known[n].score * weight for n, weight in used.items()) / total
        is_weighted = weights is not None or len(set(used.values())) > 1
        self._aggregates[name] = AggregateResult(
            name=name,
            method="weighted_mean" if is_weighted else "mean",
            inputs={n: known[n].score for n in used},
            weights=used,
            score=score,
        )
        self._save()
        return score

    def write(self) -> None:
        self._require_open()
        rewards = {name: each.score for name, each in (self._criteria | self._aggregates).items()}
        if not rewards:
            raise ConfigurationError("there is no reward to write; call check first")
        self._status = "completed"
        self._save()
        replace_file(self._verdict_path, json.dumps({"rewards": rewards, "metrics": self._metrics}))

    def _require_open(self) -> None:
        if self._status != "in_progress":
            raise ConfigurationError(f"the verification has {self._status} already")

    def _require_new(self, name: str) -> None:
        self._require_open()
        if not name or name in self._criteria or name in self._aggregates or name in self._metrics:
            raise ConfigurationError(f"the name {name!r} is empty, or used already")

    def _save(self, failure: str | None = None) -> None:
        record = {
            "schema_version": 1,
            "status": self._status,
            "criteria": list(self._criteria.values()),
            "aggregates": list(self._aggregates.values()),
            "metrics": self._metrics,
            "diagnostics": [],
            "judge_invocations": [],
            "failure": failure,
        }
        try:
            text = json.dumps(record, indent=2, allow_nan=False)
        except (TypeError, ValueError) as problem:
            raise ConfigurationError(f"a raw_value is not JSON: {problem}") from None
        replace_file(self._record_path, text)


def _weight(value: object) -> float:
    if (weight := require_number(value, "a weight")) < 0:
        raise ConfigurationError(f"a weight cannot be negative, as {weight} is")
    return weight
