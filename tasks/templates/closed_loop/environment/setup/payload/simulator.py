"""A cart of unknown mass on a track of unknown slope, to be parked at position 0."""

import random
from collections.abc import Callable

STEPS = 60
STEP_S = 0.1
MAX_FORCE_N = 4.0
PARKED_WITHIN_M = 0.1


class Simulation:
    action_size = 1

    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        self._mass_kg = rng.uniform(0.8, 1.2)
        self._downhill_m_s2 = rng.uniform(-0.5, 0.5)
        self._position_m = rng.choice((-1, 1)) * rng.uniform(1.0, 1.5)
        self._velocity_m_s = 0.0
        self._steps = 0
        self._steps_parked = 0

    @property
    def done(self) -> bool:
        return self._steps == STEPS

    def observe(self) -> list[float]:
        return [self._position_m, self._velocity_m_s]

    def perturb(
        self, observation: list[float], uniform: Callable[[float, float], float]
    ) -> list[float]:
        return [value + uniform(-0.2, 0.2) for value in observation]

    def step(self, action: list[float]) -> None:
        force_n = MAX_FORCE_N * min(max(action[0], -1.0), 1.0)
        self._velocity_m_s += (force_n / self._mass_kg + self._downhill_m_s2) * STEP_S
        self._position_m += self._velocity_m_s * STEP_S
        self._steps += 1
        self._steps_parked += abs(self._position_m) <= PARKED_WITHIN_M

    def measure(self) -> dict[str, float]:
        return {"parked_share": self._steps_parked / STEPS}

    def forfeit(self) -> dict[str, float]:
        return {"parked_share": 0.0}
