"""The acceleration that brings the chaser round the target and in to the berth."""

import cmath
import math

from simulator.motion import BERTH_RADIUS_M, Acceleration, Body, Target, wrap

_POSITION_GAIN = 0.7
_VELOCITY_GAIN = 1.8
# Gentle enough for damaged nozzles, with room left to drift through a round of test pulses.
_BRAKING_M_S2 = 0.04
_BRAKING_RAD_S2 = 0.08
_STANDOFF_M = 0.7


def demand(chaser: Body, target: Target) -> Acceleration:
    berth = target.berth
    yaw_rate = berth.yaw_rate + _closing(wrap(berth.yaw - chaser.yaw), _BRAKING_RAD_S2)
    return Acceleration(
        _linear(chaser, target) * cmath.rect(1, -chaser.yaw),
        _VELOCITY_GAIN * (yaw_rate - chaser.yaw_rate),
    )


def _linear(chaser: Body, target: Target) -> complex:
    """Steer in polar terms, with real for outward and imaginary for anticlockwise."""
    radius, bearing = cmath.polar(chaser.position)
    outward = cmath.rect(1, bearing)
    velocity = chaser.velocity / outward
    off_axis = wrap(target.port_bearing - bearing)
    # Keep clear of the hull until the port is straight ahead.
    safe_radius = BERTH_RADIUS_M + min(abs(off_axis), _STANDOFF_M)
    to_go = complex(safe_radius - radius, BERTH_RADIUS_M * off_axis)
    closing = cmath.rect(_closing(abs(to_go), _BRAKING_M_S2), cmath.phase(to_go))
    wanted = closing + 1j * target.spin * min(radius, BERTH_RADIUS_M + _STANDOFF_M)
    turning = 1j * velocity * velocity.imag / radius
    return (_VELOCITY_GAIN * (wanted - velocity) + turning) * outward


def _closing(error: float, braking: float) -> float:
    """A speed that is proportional to a small error, and can be braked from over a large one."""
    return _POSITION_GAIN * error / math.sqrt(1 + _POSITION_GAIN**2 * abs(error) / (2 * braking))
