"""From a measured metric to a reward, by comparison with the reference solution's."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from .closed_loop.episodes import Figures
from .stage import fail, require, stage_config, stage_dir
from .verdict import Verdict


@dataclass(frozen=True)
class Anchor:
    metric: str
    direction: str = "higher"
    value: float | None = None
    full_at: float = 1.0
    cap: float = 1.5

    def __post_init__(self) -> None:
        require(isinstance(self.metric, str) and self.metric, "the anchor needs a metric")
        require(self.direction in ("higher", "lower"), "direction must be higher or lower")
        require(self.value is None or _is_positive(self.value), "the anchor must be positive")
        require(
            _is_positive(self.full_at) and self.full_at <= self.cap,
            f"full_at must be above 0 and at most {self.cap}",
        )

    def ratio(self, measured: float) -> float:
        """How many times better than the anchor, up to the cap; 0 while none is recorded."""
        require(measured >= 0, f"{self.metric} is {measured}, not a number from 0 up")
        if self.direction == "higher":
            require(math.isfinite(measured), f"{self.metric} is infinite")
        if self.value is None:
            return 0.0
        if self.direction == "higher":
            return min(measured / self.value, self.cap)
        return min(self.value / measured, self.cap) if measured else self.cap


def read_anchor() -> Anchor:
    try:
        document = json.loads((stage_dir() / "anchor.json").read_text(encoding="utf-8-sig"))
        fields = {
            name: document[name]
            for name in ("metric", "direction", "value", "full_at")
            if name in document and document[name] is not None
        }
        return Anchor(**fields, cap=stage_config().scoring_cap)
    except (OSError, TypeError, ValueError) as problem:
        fail(f"anchor.json: {problem}")


def ratio_rewards(
    anchor: Anchor, metrics: Figures, *, match_lock_ok: bool = True, diagnostic: str = ""
) -> Verdict:
    """The verdict for `metrics`, which hold the raw value under the anchor's metric name."""
    require(anchor.metric in metrics, f"{anchor.metric} is not among {', '.join(metrics)}")
    ratio = anchor.ratio(metrics[anchor.metric])
    return _verdict(anchor, ratio if match_lock_ok else 0.0, metrics, diagnostic)


def zero_verdict(anchor: Anchor, diagnostic: str) -> Verdict:
    """The verdict when there is nothing to measure."""
    return _verdict(anchor, 0.0, {}, diagnostic)


def _verdict(anchor: Anchor, ratio: float, measured: Figures, diagnostic: str) -> Verdict:
    exact = min(ratio / anchor.full_at, 1.0)
    metrics = {name: float(value) for name, value in measured.items() if math.isfinite(value)}
    metrics |= {"ratio": ratio, "reward_exact": exact, "anchor_recorded": 0.0}
    if anchor.value is not None:
        metrics |= {"anchor_recorded": 1.0, "anchor": anchor.value, "full_at": anchor.full_at}
    rounded = Decimal(str(exact)).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return Verdict(float(rounded), metrics, diagnostic)


def _is_positive(value: float) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf
