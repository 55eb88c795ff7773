"""Six one-way thrusters: how they are built, wired and damaged."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

from .chance import KeyedRandom
from .motion import Acceleration

CHANNELS = 6
THRUST_M_S2 = 0.2
TURN_RAD_S2 = 0.25
VALVE_RESPONSE = 0.7  # the share of the way to its duty that a valve moves in one step
THRUST_NOISE = 0.03


class Nozzle(NamedTuple):
    bearing: float  # of its place on the rim
    direction: float  # in which it pushes the chaser
    gain: float = 1.0
    leak: float = 0.0  # the share of its thrust that remains with the valve shut

    @property
    def full_thrust(self) -> Acceleration:
        lever = math.sin(self.direction - self.bearing)
        return Acceleration(
            cmath.rect(self.gain * THRUST_M_S2, self.direction), self.gain * TURN_RAD_S2 * lever
        )


# Three pods around the rim, each with two nozzles back to back.
AS_DESIGNED = tuple(
    Nozzle(bearing, bearing + side * math.pi / 2)
    for bearing in (math.pi / 3, math.pi, -math.pi / 3)
    for side in (1, -1)
)


def moved_valves(valves: Sequence[float], duties: Sequence[float]) -> list[float]:
    return [now + VALVE_RESPONSE * (duty - now) for now, duty in zip(valves, duties, strict=True)]


class Thrusters:
    def __init__(self, seed: int) -> None:
        self._rng = KeyedRandom(seed, "hardware")
        self._noise = KeyedRandom(seed, "thrust")
        self.nozzles = [self._as_built(nozzle) for nozzle in AS_DESIGNED]
        self.wiring = self._shuffled()  # the nozzle that each channel drives
        self._undamaged = self._shuffled()
        self._valves = [0.0] * CHANNELS

    def fire(self, duties: Sequence[float]) -> Acceleration:
        self._valves = moved_valves(self._valves, duties)
        linear, angular = 0j, 0.0
        for valve, index in zip(self._valves, self.wiring, strict=True):
            nozzle = self.nozzles[index]
            flow = (nozzle.leak + (1 - nozzle.leak) * valve) * self._noise.gauss(1, THRUST_NOISE)
            thrust = nozzle.full_thrust
            linear += flow * thrust.linear
            angular += flow * thrust.angular
        return Acceleration(linear, angular)

    def suffer_fault(self) -> None:
        """Move every channel to another nozzle, and damage two nozzles that were sound."""
        before = self.wiring
        while any(old == new for old, new in zip(before, self.wiring, strict=True)):
            self.wiring = self._shuffled()
        for index in (self._undamaged.pop(), self._undamaged.pop()):
            self.nozzles[index] = self._damaged(self.nozzles[index])

    def _shuffled(self) -> list[int]:
        return self._rng.sample(range(CHANNELS), CHANNELS)

    def _as_built(self, nozzle: Nozzle) -> Nozzle:
        return nozzle._replace(
            direction=nozzle.direction + self._rng.within(0.1), gain=self._rng.uniform(0.8, 1.2)
        )

    def _damaged(self, nozzle: Nozzle) -> Nozzle:
        return nozzle._replace(
            direction=nozzle.direction + self._rng.within(0.15),
            gain=nozzle.gain * self._rng.uniform(0.45, 0.75),
            leak=self._rng.uniform(0.04, 0.1),
        )
