"""The three verify patterns. Each function is a whole grader: it measures, scores and writes."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from subprocess import PIPE

from .account import clear_agent_account, return_submission, running_submission, secure_exec_path
from .closed_loop.answers import InvalidAnswerError
from .closed_loop.episodes import Figures, Outcome, Simulation, play, summarise
from .closed_loop.probes import ProbeLock
from .closed_loop.seeds import seed_rng
from .closed_loop.solver import Solver, SolverMissing
from .files import read_bytes
from .rollout import Problem, roll_out
from .scoring import Anchor, ratio_rewards, read_anchor, zero_verdict
from .stage import stage_config
from .verdict import Verdict, room_for_verdict, write_verdict

_FAULTS_SHOWN = 5


def grade_closed_loop(simulate: Callable[[int], Simulation]) -> None:
    """Let the submitted controller drive fresh episodes, under the match lock."""

    def judge(anchor: Anchor) -> Verdict:
        _prepare_to_run()
        rules, rng = stage_config(), seed_rng()
        lock = ProbeLock(rng, rules.probe_rate, rules.probe_pass_fraction)
        launch = partial(running_submission, stdin=PIPE, stdout=PIPE)
        with Solver(launch, rules.step_timeout_s) as solver:
            outcomes = list(play(simulate, rng.seeds(rules.episodes), solver, lock, rng))
        metrics = summarise(outcomes) | {
            "probes_total": lock.total,
            "probes_passed": lock.passed,
            "probes_contradicted": lock.contradicted,
            "match_lock_ok": lock.holds,
        }
        notes = _faults(outcomes)
        if not lock.holds:
            notes.insert(0, "the match lock failed: the actions do not follow the observations")
        return ratio_rewards(anchor, metrics, match_lock_ok=lock.holds, diagnostic="; ".join(notes))

    _grade(judge)


def grade_open_loop(measure: Callable[[], Figures]) -> None:
    """Score what `measure` finds in the submitted files, or 0 on `InvalidAnswerError`."""
    _grade(lambda anchor: ratio_rewards(anchor, measure()))


def grade_artifact_rollout(pose: Callable[[int], Problem]) -> None:
    """Run the submitted program once on each of a set of fresh problems."""

    def judge(anchor: Anchor) -> Verdict:
        _prepare_to_run()
        outcomes = list(roll_out(pose, seed_rng().seeds(stage_config().episodes)))
        diagnostic = "; ".join(_faults(outcomes))
        if all(outcome.fault for outcome in outcomes):
            raise SolverMissing(diagnostic)
        return ratio_rewards(anchor, summarise(outcomes), diagnostic=diagnostic)

    _grade(judge)


def _grade(judge: Callable[[Anchor], Verdict]) -> None:
    anchor = read_anchor()
    clear_agent_account()
    try:
        with room_for_verdict():
            verdict = judge(anchor)
    except (SolverMissing, InvalidAnswerError) as problem:
        verdict = zero_verdict(anchor, str(problem))
    write_verdict(verdict)


def _prepare_to_run() -> None:
    read_bytes("run.sh")  # names the problem better than a launch that fails
    secure_exec_path()
    return_submission()


def _faults(outcomes: Sequence[Outcome]) -> list[str]:
    counts = Counter(outcome.fault for outcome in outcomes if outcome.fault)
    return [
        f"{count} of {len(outcomes)} episodes aborted: {fault}"
        for fault, count in counts.most_common(_FAULTS_SHOWN)
    ]
