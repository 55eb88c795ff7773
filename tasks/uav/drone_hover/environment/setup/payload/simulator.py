"""A quadrotor of unknown mass that must hold a point in an unknown, gusting wind."""

import copy
import math
import random
from collections.abc import Callable
from pathlib import Path

import mujoco

STEPS = 400
STEP_S = 0.02
GOAL_M = (0.0, 0.0, 1.5)
REWARD_WIDTH_M = 0.05
MAX_DISTANCE_M = 1.4
MAX_TILT_RAD = 1.2

MASS_KG = (0.7, 1.4)
WIND_M_S = (3.0, 7.0)
GUST_M_S = (0.5, 1.5)
GUST_PERIOD_S = (3.0, 6.0)
POSITION_NOISE_M = 0.003
VELOCITY_NOISE_M_S = 0.02
RATE_NOISE_RAD_S = 0.01

Observation = dict[str, list[float]]

_MODEL = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("quadrotor.xml")))
_PHYSICS_STEPS = round(STEP_S / _MODEL.opt.timestep)


class Simulation:
    action_size = 4

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self.model = copy.copy(_MODEL)
        self.data = mujoco.MjData(self.model)
        self._draw_mass()
        self._draw_wind()
        self._draw_start()
        self._steps = 0
        self._reward = 0.0
        self._crashed = False

    @property
    def done(self) -> bool:
        return self._crashed or self._steps == STEPS

    def observe(self) -> Observation:
        pose, rates = self.data.qpos.tolist(), self.data.qvel.tolist()
        return {
            "position": self._noisy(pose[:3], POSITION_NOISE_M),
            "velocity": self._noisy(rates[:3], VELOCITY_NOISE_M_S),
            "orientation": [round(part, 5) for part in pose[3:]],
            "angular_velocity": self._noisy(rates[3:], RATE_NOISE_RAD_S),
        }

    def perturb(
        self, observation: Observation, uniform: Callable[[float, float], float]
    ) -> Observation:
        shifted = {
            name: [round(value + uniform(-0.1, 0.1), 5) for value in observation[name]]
            for name in ("position", "velocity")
        }
        return observation | shifted

    def step(self, action: list[float]) -> None:
        self.model.opt.wind = [
            steady + gust * math.sin(math.tau * self._steps * STEP_S / period + phase)
            for steady, gust, period, phase in self._wind
        ]
        self.data.ctrl = [min(max(command, 0.0), 1.0) for command in action]
        mujoco.mj_step(self.model, self.data, _PHYSICS_STEPS)
        self._steps += 1

        *position, w, x, y, z = self.data.qpos.tolist()
        distance_m = math.dist(position, GOAL_M)
        tilt_cosine = 1 - 2 * (x * x + y * y)
        heading_cosine = w * w + x * x - y * y - z * z
        self._crashed = distance_m > MAX_DISTANCE_M or tilt_cosine < math.cos(MAX_TILT_RAD)
        if not self._crashed:
            closeness = 1 / (1 + (distance_m / REWARD_WIDTH_M) ** 2)
            self._reward += closeness * (1 + heading_cosine) / 2

    def measure(self) -> dict[str, float]:
        return {"episode_reward": self._reward, "crashes": self._crashed}

    def forfeit(self) -> dict[str, float]:
        return {"episode_reward": 0.0, "crashes": True}

    def _draw_mass(self) -> None:
        drone = self.model.body("drone")
        mass_kg = self._rng.uniform(*MASS_KG)
        drone.inertia *= mass_kg / drone.mass
        drone.mass = mass_kg
        mujoco.mj_setConst(self.model, self.data)
        # The rotors start at the thrust that would hold the nominal 1 kg.
        self.data.act = -self.model.opt.gravity[2] / self.model.actuator_gainprm[:, 0].sum()

    def _draw_wind(self) -> None:
        uniform = self._rng.uniform
        speed, bearing = uniform(*WIND_M_S), uniform(0, math.tau)
        self._wind = [
            (steady, uniform(*GUST_M_S), uniform(*GUST_PERIOD_S), uniform(0, math.tau))
            for steady in (speed * math.cos(bearing), speed * math.sin(bearing), 0.0)
        ]

    def _draw_start(self) -> None:
        uniform = self._rng.uniform
        self.data.qpos[:3] = [axis + uniform(-0.5, 0.5) for axis in GOAL_M]
        angles = [uniform(-0.2, 0.2), uniform(-0.2, 0.2), uniform(-0.5, 0.5)]
        mujoco.mju_euler2Quat(self.data.qpos[3:], angles, "XYZ")
        self.data.qvel = [uniform(-0.3, 0.3) for _ in range(6)]

    def _noisy(self, values: list[float], deviation: float) -> list[float]:
        return [round(self._rng.gauss(value, deviation), 5) for value in values]
