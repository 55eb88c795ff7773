"""Rigid motion in the plane, around a target whose centre is the origin."""

import cmath
import math
from typing import NamedTuple

STEP_S = 0.2
BERTH_RADIUS_M = 1.5


class Acceleration(NamedTuple):
    """In the body frame: x is ahead and y is to the left."""

    linear: complex
    angular: float


class Body(NamedTuple):
    """In the inertial frame."""

    position: complex
    velocity: complex
    yaw: float
    yaw_rate: float

    def advanced(self, acceleration: Acceleration) -> "Body":
        velocity = self.velocity + acceleration.linear * cmath.rect(STEP_S, self.yaw)
        yaw_rate = self.yaw_rate + acceleration.angular * STEP_S
        return Body(
            self.position + velocity * STEP_S, velocity, self.yaw + yaw_rate * STEP_S, yaw_rate
        )


class Target(NamedTuple):
    port_bearing: float
    spin: float

    def advanced(self) -> "Target":
        return Target(self.port_bearing + self.spin * STEP_S, self.spin)

    @property
    def berth(self) -> Body:
        """How a docked chaser moves: in front of the port, facing it and turning with it."""
        position = cmath.rect(BERTH_RADIUS_M, self.port_bearing)
        return Body(position, 1j * self.spin * position, self.port_bearing + math.pi, self.spin)


def wrap(angle: float) -> float:
    """The same direction, between -pi and pi."""
    return math.remainder(angle, math.tau)
