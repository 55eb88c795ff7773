"""Deadlines that stretch on a slow machine and never outlast the stage."""

import math
import os
import time

TIME_FACTOR = float(os.environ.get("ALE_TIME_FACTOR", 1))


def _budget_s() -> float:
    """The stage's time, less a reserve for starting up, cleaning up and reporting."""
    stage_s = os.environ.get("ALE_VERIFY_DEADLINE_SECONDS")
    if stage_s is None:
        return math.inf
    return max(0.9 * float(stage_s) - 2 * TIME_FACTOR, float(stage_s) / 2)


_BUDGET_ENDS = time.monotonic() + _budget_s()


def deadline(seconds: float) -> float:
    """The monotonic time at which an allowance, in seconds of a native machine, runs out."""
    return min(time.monotonic() + seconds * TIME_FACTOR, _BUDGET_ENDS)


def seconds_until(moment: float) -> float:
    return max(moment - time.monotonic(), 0.0)


def out_of_time() -> bool:
    return time.monotonic() >= _BUDGET_ENDS
