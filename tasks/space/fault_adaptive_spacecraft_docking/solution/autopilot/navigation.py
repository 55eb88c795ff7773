"""Where the chaser and the port are now, from late poses and a prompt IMU.

The filters stay at the time of the newest pose. The IMU readings since then carry them to the
present, which treats delay, dropouts and blackouts alike.
"""

import cmath
from functools import reduce
from typing import NamedTuple

import numpy as np
from simulator import sensors
from simulator.motion import STEP_S, Body, Target, wrap
from simulator.sensors import Inertial, Pose

from .kalman import Estimate

_ANGLE = np.array([1.0, 0.0])
_TURNING = np.array([[1.0, STEP_S], [0.0, 1.0]])
_YAW_NOISE = np.diag([(sensors.GYRO_NOISE_RAD_S * STEP_S) ** 2, 0.0])
_NO_DRIVE, _NO_NOISE = np.zeros(2), np.zeros((2, 2))

_POSITION = np.array([1.0, 0.0, 0.0])
_PUSH = np.array([STEP_S**2, STEP_S, 0.0])
# Twice the accelerometer's own noise, to cover the error in yaw that turns its readings.
_MOTION_NOISE = np.outer(_PUSH, _PUSH) * (2 * sensors.ACCEL_NOISE_M_S2) ** 2


class Situation(NamedTuple):
    chaser: Body
    target: Target
    accel_bias: complex


class _Filters(NamedTuple):
    yaw: Estimate  # yaw, and what to add to the gyro's reading
    port: Estimate  # bearing and spin
    motion: Estimate  # position, velocity and the accelerometer's bias, each complex

    @classmethod
    def starting_at(cls, pose: Pose) -> "_Filters":
        angle, position = sensors.ANGLE_NOISE_RAD, sensors.POSITION_NOISE_M
        return cls(
            yaw=_guess([pose["yaw"], 0], [angle, sensors.GYRO_BIAS_RAD_S]),
            port=_guess([pose["port_bearing"], 0], [angle, 0.1]),
            motion=_guess(
                [complex(pose["x"], pose["y"]), 0, 0], [position, 0.15, sensors.ACCEL_BIAS_M_S2]
            ),
        )

    def advanced(self, imu: Inertial) -> "_Filters":
        push = cmath.rect(STEP_S, self.yaw.mean[0])
        moving = np.array([[1, STEP_S, -push * STEP_S], [0, 1, -push], [0, 0, 1]])
        boost = push * complex(imu["ax"], imu["ay"])
        return _Filters(
            self.yaw.predicted(_TURNING, np.array([imu["yaw_rate"] * STEP_S, 0]), _YAW_NOISE),
            self.port.predicted(_TURNING, _NO_DRIVE, _NO_NOISE),
            self.motion.predicted(moving, np.array([boost * STEP_S, boost, 0]), _MOTION_NOISE),
        )

    def corrected(self, pose: Pose) -> "_Filters":
        miss = complex(pose["x"], pose["y"]) - self.motion.mean[0]
        return _Filters(
            _sighted(self.yaw, pose["yaw"]),
            _sighted(self.port, pose["port_bearing"]),
            self.motion.corrected(_POSITION, miss, sensors.POSITION_NOISE_M**2),
        )


class Navigator(NamedTuple):
    filters: _Filters | None = None
    backlog: tuple[Inertial, ...] = ()

    def updated(self, imu: Inertial, pose: Pose | None) -> "Navigator":
        backlog = (*self.backlog, imu)
        if pose is None:
            return Navigator(self.filters, backlog)
        before, since = backlog[: -pose["age"]], backlog[-pose["age"] :]
        if self.filters is None:
            return Navigator(_Filters.starting_at(pose), since)
        return Navigator(reduce(_Filters.advanced, before, self.filters).corrected(pose), since)

    def situation(self) -> Situation | None:
        """None until the first pose has come."""
        if self.filters is None:
            return None
        now = reduce(_Filters.advanced, self.backlog, self.filters)
        position, velocity, accel_bias = now.motion.mean.tolist()
        yaw, gyro_trim = now.yaw.mean.tolist()
        chaser = Body(position, velocity, yaw, self.backlog[-1]["yaw_rate"] + gyro_trim)
        return Situation(chaser, Target(*now.port.mean.tolist()), accel_bias)


def _guess(mean: list[complex], deviations: list[float]) -> Estimate:
    return Estimate(np.array(mean), np.diag(np.square(deviations)))


def _sighted(angle: Estimate, seen: float) -> Estimate:
    return angle.corrected(_ANGLE, wrap(seen - angle.mean[0]), sensors.ANGLE_NOISE_RAD**2)
