"""Means with 95% confidence intervals, and pass@k."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_Z = 1.959964
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447)
"""Student's, for 1 to 6 degrees of freedom. Beyond those, a series is right to 0.002."""


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def macro_mean(by_task: Sequence[Sequence[float]], most: float) -> Estimate:
    """The mean of the tasks' means, with Student's interval. A task with no trial counts 0."""
    sample = _sample(by_task)
    mean, n = fmean(sample), len(sample)
    if len(set(sample)) < 2:  # with no spread there is no interval, least of all one of no width
        return Estimate(mean, None, None)
    margin = _student(n - 1) * math.sqrt(math.fsum((x - mean) ** 2 for x in sample) / (n - 1) / n)
    is_bounded = min(sample) >= 0 and max(sample) <= most  # Harbor's rewards have no range
    floor, ceiling = (0, most) if is_bounded else (-math.inf, math.inf)
    return Estimate(mean, max(floor, mean - margin), min(ceiling, mean + margin))


def pass_rate(by_task: Sequence[Sequence[float]]) -> Estimate:
    """With Wilson's interval, which has a width even if nothing or everything passed."""
    sample = _sample([[float(reward >= 1) for reward in rewards] for rewards in by_task])
    rate, n = fmean(sample), len(sample)
    centre = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
    return Estimate(rate, max(0, centre - margin), min(1, centre + margin))


def pass_at(by_task: Sequence[Sequence[float]]) -> dict[int, float]:
    """The chance that one of k tries passes, for each k that every task that ran has tries for."""
    counts = [(len(rewards), sum(reward >= 1 for reward in rewards)) for rewards in by_task]
    fewest = min((tries for tries, _ in counts if tries), default=0)
    ks = sorted({k for k in (1, 2, 3, 5, 10, min(fewest, 100)) if 0 < k <= fewest})
    return {
        k: fmean(1 - math.comb(n - passed, k) / math.comb(n, k) if n else 0 for n, passed in counts)
        for k in ks
    }


def _sample(by_task: Sequence[Sequence[float]]) -> Sequence[float]:
    """A task's trials are not independent, so the unit is the task, if there are several."""
    if len(by_task) == 1:
        return by_task[0] or [0.0]
    return [fmean(values) if values else 0.0 for values in by_task]


def _student(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    return _Z + 2.372271 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
