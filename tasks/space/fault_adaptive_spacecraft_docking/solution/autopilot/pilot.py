"""One step of control: identify, navigate, guide and allocate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from simulator.motion import STEP_S
from simulator.simulation import Observation
from simulator.thrusters import CHANNELS, moved_valves

from .allocation import allocate
from .guidance import demand
from .identification import ThrustModel
from .navigation import Navigator

_COAST = (0.0,) * CHANNELS


class Pilot(NamedTuple):
    model: ThrustModel = ThrustModel()
    navigator: Navigator = Navigator()
    duties: Sequence[float] = _COAST
    valves: Sequence[float] = _COAST
    yaw_rate: float | None = None

    def step(self, observation: Observation) -> "Pilot":
        """The pilot that has seen this observation. Its `duties` are the answer."""
        imu, model = observation["imu"], self.model
        if self.yaw_rate is not None:
            felt = np.array([imu["ax"], imu["ay"], (imu["yaw_rate"] - self.yaw_rate) / STEP_S])
            model = model.updated(self.valves, felt)
        navigator = self.navigator.updated(imu, observation["pose"])
        duties = _steer(model, navigator) if model.is_surveyed else model.test_pulse()
        if duties is None:  # the real thrusters can push every way, so the model is wrong
            model = ThrustModel()
            duties = model.test_pulse()
        return Pilot(model, navigator, duties, moved_valves(self.valves, duties), imu["yaw_rate"])


def _steer(model: ThrustModel, navigator: Navigator) -> Sequence[float] | None:
    if not (situation := navigator.situation()):
        return _COAST
    linear, angular = demand(situation.chaser, situation.target)
    # The model predicts what the IMU reads, bias included.
    reading = linear + situation.accel_bias
    return allocate(model.effects, np.array([reading.real, reading.imag, angular]) - model.offset)
