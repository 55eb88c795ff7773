"""What checks return and a verification records. Each is a dict, whose keys are attributes too."""

import math
from collections.abc import Iterable

from .errors import ConfigurationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def require_number(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ConfigurationError(f"{what} must be a finite number, not {value!r}")
    return float(value)


class Value(dict[str, "Any"]):
    def __getattr__(self, name: str) -> "Any":
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class CheckResult(Value):
    def __init__(
        self,
        score: float,
        diagnostic: object = "",
        raw_value: object = None,
        evidence: Iterable[dict[str, object]] = (),
    ) -> None:
        score = float(score) if isinstance(score, bool) else require_number(score, "a score")
        if not 0 <= score <= 1:
            raise ConfigurationError(f"a score must be from 0 to 1, not {score}")
        super().__init__(
            score=score, diagnostic=diagnostic, raw_value=raw_value, evidence=list(evidence)
        )


class EvidenceReference(Value):
    def __init__(
        self, kind: str, location: str, sha256: str | None = None, size_bytes: int | None = None
    ) -> None:
        super().__init__(kind=kind, location=location, sha256=sha256, size_bytes=size_bytes)


class CriterionResult(Value):
    pass


class AggregateResult(Value):
    pass
