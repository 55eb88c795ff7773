"""Try your controller on `simulator.py`, with the protocol, probes and deadlines of grading."""

import argparse
import importlib
import sys
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

from .episodes import Figures, play, summarise
from .probes import ProbeLock
from .processes import contained
from .rules import read_rules
from .seeds import seed_rng
from .solver import Solver, SolverMissing

HOME = Path(__file__).parent.parent


def main() -> None:
    rules = read_rules(HOME / "rules.json")
    parser = argparse.ArgumentParser(prog="python3 -m practice", description=__doc__)
    parser.add_argument("--episodes", type=int, default=rules.episodes)
    parser.add_argument("--seed", type=int, help="the first episode's seed (default: random)")
    parser.add_argument("--submission", type=Path, default=HOME / "submission")
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    if not (options.submission / "run.sh").is_file():
        parser.error(f"there is no run.sh in {options.submission}")

    simulate = importlib.import_module("simulator").Simulation
    rng = seed_rng()
    first = rng.seed(31) if options.seed is None else options.seed
    seeds = range(first, first + options.episodes)
    lock = ProbeLock(rng, rules.probe_rate, rules.probe_pass_fraction)
    launch = partial(contained, partial(_start, options.submission))
    outcomes = []
    with Solver(launch, rules.step_timeout_s) as solver:
        for seed, outcome in zip(seeds, play(simulate, seeds, solver, lock, rng), strict=True):
            aborted = f" (aborted: {outcome.fault})" if outcome.fault else ""
            print(f"seed {seed}: {_describe(outcome.figures)}{aborted}", flush=True)
            outcomes.append(outcome)
    print(_describe(summarise(outcomes)))
    print(
        f"match lock {'holds' if lock.holds else 'FAILS'}: of {lock.total} probes, "
        f"{lock.passed} singled out the decoy and {lock.contradicted} a true observation"
    )


def _start(submission: Path) -> Popen[bytes]:
    return Popen(
        ["bash", "run.sh"], cwd=submission, stdin=PIPE, stdout=PIPE, start_new_session=True
    )


def _describe(figures: Figures) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())


if __name__ == "__main__":
    try:
        main()
    except SolverMissing as problem:
        sys.exit(str(problem))
