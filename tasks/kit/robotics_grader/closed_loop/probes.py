"""The match lock: evidence that a controller's actions depend on what it observes."""

import math
from collections.abc import Callable, Sequence

from .seeds import SeedRng

SMALLEST_DIFFERENCE = 1e-4


class ProbeLock:
    """A probe asks one step three times: twice truthfully, and once with a decoy.

    It passes when the answer to the decoy is the odd one out. Two answers that merely differ
    would prove nothing, as a recording played one line per request gives those too. A controller
    that ignores its observations cannot know which request is the decoy, so it singles out a
    true one twice as often.
    """

    def __init__(self, rng: SeedRng, rate: float, pass_fraction: float) -> None:
        self._rng = rng
        self._rate = rate
        self._pass_fraction = pass_fraction
        self.total = 0
        self.passed = 0
        self.contradicted = 0

    @property
    def holds(self) -> bool:
        if not self.total:
            return True
        return self.passed / self.total >= self._pass_fraction and self.passed > self.contradicted

    def is_due(self) -> bool:
        return self._rng.random() < self._rate

    def probe(
        self, ask: Callable[[object], list[float]], observation: object, decoy: object
    ) -> list[float]:
        """Record one probe, and return the action for the true observation."""
        place = self._rng.choice(range(3))
        answers = [ask(decoy if turn == place else observation) for turn in range(3)]
        odd = _odd_one_out(answers)
        self.total += 1
        self.passed += odd == place
        self.contradicted += odd not in (place, None)
        # The truth always comes last, so a controller with memory can keep what it last saw.
        return ask(observation) if place == 2 else answers[2]


def _odd_one_out(answers: Sequence[Sequence[float]]) -> int | None:
    """Which of three answers is left over by the closest pair, if one pair is the closest."""
    a, b, c = answers
    gaps = [math.dist(b, c), math.dist(a, c), math.dist(a, b)]
    closest, runner_up, _ = sorted(gaps)
    return gaps.index(closest) if runner_up - closest > SMALLEST_DIFFERENCE else None
