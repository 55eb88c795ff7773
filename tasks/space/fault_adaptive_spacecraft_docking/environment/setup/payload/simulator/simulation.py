"""One episode: how it starts, when the faults strike, how it ends and what it is worth."""

import cmath
import math
from collections.abc import Callable
from typing import TypedDict

from .chance import KeyedRandom
from .motion import Acceleration, Body, Target, wrap
from .sensors import Camera, Imu, Inertial, Pose
from .thrusters import CHANNELS, Thrusters

MAX_STEPS = 300
FUEL_PER_DUTY = 0.004
COLLISION_RADIUS_M = 1.25
LOST_RADIUS_M = 7.0
# Faults wait at distances from the berth rather than at times, so that haste cannot beat them.
FAULT_DISTANCES_M = ((1.5, 2.3), (0.3, 0.7))

HOLD_STEPS = 15
POSITION_TOLERANCE_M = 0.06
VELOCITY_TOLERANCE_M_S = 0.03
YAW_TOLERANCE_RAD = 0.04
YAW_RATE_TOLERANCE_RAD_S = 0.02


class Observation(TypedDict):
    imu: Inertial
    pose: Pose | None
    fuel: float


class Simulation:
    action_size = CHANNELS

    def __init__(self, seed: int) -> None:
        rng = KeyedRandom(seed, "scene")
        self.target = Target(rng.within(math.pi), rng.choice((-1, 1)) * rng.uniform(0.05, 0.12))
        self.chaser = Body(
            position=cmath.rect(rng.uniform(4.0, 5.0), self.target.port_bearing + rng.within(2.0)),
            velocity=complex(rng.within(0.1), rng.within(0.1)),
            yaw=rng.within(math.pi),
            yaw_rate=rng.within(0.1),
        )
        self.thrusters = Thrusters(seed)
        self.fuel = 1.0
        self.steps = 0
        self._faults_ahead_m = [rng.uniform(*span) for span in FAULT_DISTANCES_M]
        self._imu, self._camera = Imu(seed), Camera(seed)
        self._start_distance_m = self._distance_m
        self._steps_held = 0
        self._observation = self._sense(Acceleration(0j, 0.0))

    @property
    def docked(self) -> bool:
        return self._steps_held >= HOLD_STEPS

    @property
    def wrecked(self) -> bool:
        return not COLLISION_RADIUS_M <= abs(self.chaser.position) <= LOST_RADIUS_M

    @property
    def done(self) -> bool:
        return self.docked or self.wrecked or self.fuel <= 0 or self.steps >= MAX_STEPS

    def observe(self) -> Observation:
        return self._observation

    def perturb(
        self, observation: Observation, uniform: Callable[[float, float], float]
    ) -> Observation:
        """A decoy for the match lock. The IMU changes too, as there may be no pose."""
        imu = observation["imu"].copy()
        imu["ax"] += uniform(-0.03, 0.03)
        imu["ay"] += uniform(-0.03, 0.03)
        imu["yaw_rate"] += uniform(-0.03, 0.03)
        if pose := observation["pose"]:
            pose = pose.copy()
            pose["x"] += uniform(-0.2, 0.2)
            pose["y"] += uniform(-0.2, 0.2)
            pose["yaw"] = wrap(pose["yaw"] + uniform(-0.15, 0.15))
        return Observation(imu=imu, pose=pose, fuel=observation["fuel"])

    def step(self, action: list[float]) -> None:
        if self._faults_ahead_m and self._distance_m < self._faults_ahead_m[0]:
            del self._faults_ahead_m[0]
            self.thrusters.suffer_fault()
        duties = [min(max(duty, 0.0), 1.0) for duty in action]
        acceleration = self.thrusters.fire(duties)
        self.chaser = self.chaser.advanced(acceleration)
        self.target = self.target.advanced()
        self.fuel = max(self.fuel - FUEL_PER_DUTY * sum(duties), 0.0)
        self.steps += 1
        self._steps_held = self._steps_held + 1 if self._is_at_berth() else 0
        self._observation = self._sense(acceleration)

    def measure(self) -> dict[str, float]:
        return {
            "docking_quality": self._quality(),
            "docked": float(self.docked),
            "wrecked": float(self.wrecked),
        }

    def forfeit(self) -> dict[str, float]:
        return {"docking_quality": 0.0, "docked": 0.0, "wrecked": 1.0}

    @property
    def _distance_m(self) -> float:
        return abs(self.chaser.position - self.target.berth.position)

    def _is_at_berth(self) -> bool:
        chaser, berth = self.chaser, self.target.berth
        return (
            abs(chaser.position - berth.position) <= POSITION_TOLERANCE_M
            and abs(chaser.velocity - berth.velocity) <= VELOCITY_TOLERANCE_M_S
            and abs(wrap(chaser.yaw - berth.yaw)) <= YAW_TOLERANCE_RAD
            and abs(chaser.yaw_rate - berth.yaw_rate) <= YAW_RATE_TOLERANCE_RAD_S
        )

    def _sense(self, acceleration: Acceleration) -> Observation:
        return Observation(
            imu=self._imu.read(self.chaser, acceleration),
            pose=self._camera.read(self.chaser, self.target),
            fuel=self.fuel,
        )

    def _quality(self) -> float:
        if self.docked:
            return 0.6 + 0.2 * self.fuel + 0.2 * (1 - self.steps / MAX_STEPS)
        if self.wrecked:
            return 0.0
        return 0.1 * max(1 - self._distance_m / self._start_distance_m, 0.0)
