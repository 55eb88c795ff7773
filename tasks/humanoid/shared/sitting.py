"""The reference solution of sit_simple, in either mode: fold the legs smoothly, and hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEATED = {"hip_pitch": -1.4, "knee": 1.7, "ankle": -0.35}
_FOLDING_STEPS, _STEPS = 30, 1000


def sitting(servos: Sequence[str], start: Sequence[float]) -> NDArray[Any]:
    """Each step's targets, in radians."""
    seated = np.array([_SEATED.get(servo.partition("_")[2], 0) for servo in servos])
    share = (1 - np.cos(np.pi * np.minimum(np.arange(1, _STEPS + 1) / _FOLDING_STEPS, 1))) / 2
    return np.asarray(start + share[:, None] * (seated - start))
