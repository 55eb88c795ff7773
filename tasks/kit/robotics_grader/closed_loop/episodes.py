"""Playing episodes, and averaging them with the aborted ones left in."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from .probes import ProbeLock
from .seeds import SeedRng
from .solver import Solver
from .wire import SolverAborted

Figures = Mapping[str, float]


class Simulation(Protocol):
    """One episode of a task, built from a 64-bit seed."""

    @property
    def action_size(self) -> int: ...

    @property
    def done(self) -> bool: ...

    def observe(self) -> object:
        """What the controller is told, as JSON values. Called once for each step."""

    def perturb(self, observation: Any, uniform: Callable[[float, float], float], /) -> object:
        """A changed copy that calls for a different action. The simulation stays as it is."""

    def step(self, action: list[float], /) -> None:
        """Advance. The action is finite and of the right size, but not clipped."""

    def measure(self) -> Figures:
        """The figures of a finished episode."""

    def forfeit(self) -> Figures:
        """The same figures for an aborted episode: no better than any way of finishing it."""


class Outcome(NamedTuple):
    figures: Figures
    fault: str | None = None


def play(
    simulate: Callable[[int], Simulation],
    seeds: Sequence[int],
    solver: Solver,
    lock: ProbeLock,
    rng: SeedRng,
) -> Iterator[Outcome]:
    for seed in seeds:
        simulation = simulate(seed)
        try:
            _control(simulation, solver, lock, rng)
        except SolverAborted as fault:
            yield Outcome(simulation.forfeit(), f"the controller {fault}")
        else:
            yield Outcome(simulation.measure())


def _control(simulation: Simulation, solver: Solver, lock: ProbeLock, rng: SeedRng) -> None:
    solver.reset()
    t = 0
    while not simulation.done:
        observation = simulation.observe()
        ask = partial(solver.act, t, size=simulation.action_size)
        if lock.is_due():
            action = lock.probe(ask, observation, simulation.perturb(observation, rng.uniform))
        else:
            action = ask(observation)
        simulation.step(action)
        t += 1


def summarise(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Each figure's mean over all episodes, as `mean_<figure>`, and the episode counts."""
    means = {
        f"mean_{name}": math.fsum(outcome.figures[name] for outcome in outcomes) / len(outcomes)
        for name in outcomes[0].figures
    }
    aborted = sum(outcome.fault is not None for outcome in outcomes)
    return means | {"episodes": len(outcomes), "episodes_aborted": aborted}
