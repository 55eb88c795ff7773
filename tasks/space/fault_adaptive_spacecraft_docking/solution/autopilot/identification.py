"""What each channel does, learnt in flight, and noticing when that stops being true.

The IMU's accelerations are linear in the valve openings, plus a constant for leaks and bias.
Recursive least squares fits that model, and a CUSUM test on its innovations detects a fault.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from simulator.motion import STEP_S
from simulator.sensors import ACCEL_NOISE_M_S2, GYRO_NOISE_RAD_S
from simulator.thrusters import CHANNELS, THRUST_M_S2, THRUST_NOISE

from .kalman import Array, Estimate

# The angular acceleration is the difference of two gyro readings.
_NOISE = np.array([ACCEL_NOISE_M_S2, ACCEL_NOISE_M_S2, math.sqrt(2) * GYRO_NOISE_RAD_S / STEP_S])
# Variances are in units of the sensors' noise, which lets the three axes share one covariance.
_FULL_THRUST = THRUST_M_S2 / ACCEL_NOISE_M_S2
_IGNORANCE = Estimate(
    np.zeros((CHANNELS + 1, 3)), np.diag([_FULL_THRUST**2] * CHANNELS + [(_FULL_THRUST / 15) ** 2])
)
# A normalised innovation is chi-squared with three degrees of freedom while the model holds.
_CUSUM_ALLOWANCE = 6.0
_CUSUM_ALARM = 20.0


@dataclass(frozen=True)
class ThrustModel:
    fit: Estimate = _IGNORANCE
    samples: int = 0
    suspicion: float = 0.0

    @property
    def effects(self) -> Array:
        """A row for each channel: the x, y and angular acceleration at full duty."""
        return self.fit.mean[:CHANNELS]

    @property
    def offset(self) -> Array:
        """What the IMU reads with every valve shut."""
        return self.fit.mean[CHANNELS:].ravel()

    @property
    def is_surveyed(self) -> bool:
        return self.samples >= CHANNELS

    def test_pulse(self) -> list[float]:
        """Each channel in turn. The nozzles oppose in pairs, so a whole round nearly cancels."""
        return [float(channel == self.samples) for channel in range(CHANNELS)]

    def updated(self, valves: Sequence[float], felt: Array) -> "ThrustModel":
        """The model after one more sample, or a new one if the samples have refuted it."""
        row = np.array([*valves, 1.0])
        innovation = felt - row.dot(self.fit.mean)
        noise = 1 + (THRUST_NOISE * _FULL_THRUST * math.hypot(*valves)) ** 2
        surprise = math.hypot(*(innovation / _NOISE)) ** 2 / (self.fit.variance(row) + noise)
        suspicion = max(self.suspicion + surprise - _CUSUM_ALLOWANCE, 0.0)
        if suspicion > _CUSUM_ALARM:
            return ThrustModel()
        return ThrustModel(self.fit.corrected(row, innovation, noise), self.samples + 1, suspicion)
