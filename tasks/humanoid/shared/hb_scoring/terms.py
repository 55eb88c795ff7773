"""The terms of the rewards, in Python's own numbers, which are quicker than arrays so small."""

from math import inf
from typing import Any

import numpy as np


def bell(x: float, low: float, high: float, margin: float) -> float:
    """1 from `low` to `high`, and a tenth at `margin` outside."""
    if low <= x <= high:
        return 1
    return float(0.1 ** (((low - x if x < low else x - high) / margin) ** 2))


def ramp(x: float, low: float, high: float, margin: float) -> float:
    """1 from `low` to `high`, and 0 from `margin` outside."""
    if low <= x <= high:
        return 1
    return max(0, 1 - (low - x if x < low else x - high) / margin)


class Body:
    """What the rewards read of the robot. Each array is a view that follows the simulation."""

    def __init__(self, data: Any) -> None:
        self.pelvis = data.qpos[:3]
        self.head, self.imu = data.site("head").xpos, data.site("imu").xpos
        self.feet = data.site("left_foot").xpos, data.site("right_foot").xpos
        self.hands = data.site("left_hand").xpos, data.site("right_hand").xpos
        self._torso = data.body("torso_link").xmat
        self._velocity = data.sensor("pelvis_subtreelinvel").data
        self._forces = data.actuator_force
        self._sizes, self._most = np.empty_like(self._forces), np.full_like(self._forces, 10)

    def ease(self) -> float:
        """From 0.8, when every servo strains, to 1."""
        sizes = np.minimum(np.abs(self._forces, self._sizes), self._most, out=self._sizes)
        return 1 - float(sizes.dot(sizes)) / (500 * len(sizes))

    def standing(self, height: float = 1.65, margin: float = 0.4125) -> float:
        return bell(self.head.item(2), height, inf, margin)

    def upright(self, least: float, margin: float = 1.9, sign: int = 1) -> float:
        return ramp(sign * self._torso.item(8), least, inf, margin)

    def moving(self, speed: float) -> float:
        return (5 * ramp(self._velocity.item(0), speed, inf, speed) + 1) / 6

    def still(self) -> float:
        x, y, _ = self._velocity.tolist()
        return (bell(x, 0, 0, 2) + bell(y, 0, 0, 2)) / 2
