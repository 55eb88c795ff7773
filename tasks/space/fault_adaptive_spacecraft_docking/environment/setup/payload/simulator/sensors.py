"""What the chaser can tell of its motion: a prompt but biased IMU, and a late, patchy camera."""

from collections import deque
from typing import TypedDict

from .chance import KeyedRandom
from .motion import Acceleration, Body, Target, wrap

# Noises are standard deviations. Biases are limits, for each axis.
ACCEL_NOISE_M_S2 = 0.006
ACCEL_BIAS_M_S2 = 0.01
GYRO_NOISE_RAD_S = 0.0015
GYRO_BIAS_RAD_S = 0.01
POSITION_NOISE_M = 0.012
ANGLE_NOISE_RAD = 0.01
DROPOUT_CHANCE = 0.05
BLACKOUT_CHANCE = 0.015


class Inertial(TypedDict):
    ax: float
    ay: float
    yaw_rate: float


class Pose(TypedDict):
    age: int
    x: float
    y: float
    yaw: float
    port_bearing: float


class Imu:
    def __init__(self, seed: int) -> None:
        self._rng = rng = KeyedRandom(seed, "imu")
        self._accel_bias = complex(rng.within(ACCEL_BIAS_M_S2), rng.within(ACCEL_BIAS_M_S2))
        self._gyro_bias = rng.within(GYRO_BIAS_RAD_S)

    def read(self, chaser: Body, acceleration: Acceleration) -> Inertial:
        felt = acceleration.linear + self._accel_bias
        return Inertial(
            ax=self._rng.gauss(felt.real, ACCEL_NOISE_M_S2),
            ay=self._rng.gauss(felt.imag, ACCEL_NOISE_M_S2),
            yaw_rate=self._rng.gauss(chaser.yaw_rate + self._gyro_bias, GYRO_NOISE_RAD_S),
        )


class Camera:
    def __init__(self, seed: int) -> None:
        self._rng = KeyedRandom(seed, "camera")
        self._delay = self._rng.randint(1, 3)
        self._in_transit: deque[Pose | None] = deque([None] * self._delay)
        self._blind_steps = 0

    def read(self, chaser: Body, target: Target) -> Pose | None:
        """Take this step's frame, and deliver an earlier one."""
        self._in_transit.append(None if self._loses_frame() else self._frame(chaser, target))
        return self._in_transit.popleft()

    def _loses_frame(self) -> bool:
        if not self._blind_steps and self._rng.random() < BLACKOUT_CHANCE:
            self._blind_steps = self._rng.randint(5, 15)
        if self._blind_steps:
            self._blind_steps -= 1
            return True
        return self._rng.random() < DROPOUT_CHANCE

    def _frame(self, chaser: Body, target: Target) -> Pose:
        return Pose(
            age=self._delay,
            x=self._rng.gauss(chaser.position.real, POSITION_NOISE_M),
            y=self._rng.gauss(chaser.position.imag, POSITION_NOISE_M),
            yaw=wrap(self._rng.gauss(chaser.yaw, ANGLE_NOISE_RAD)),
            port_bearing=wrap(self._rng.gauss(target.port_bearing, ANGLE_NOISE_RAD)),
        )
