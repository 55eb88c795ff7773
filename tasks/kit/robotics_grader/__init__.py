"""The grader kit for robotics tasks. A task's `verify.py` calls one of the `grade_*` functions."""

from .account import clear_agent_account, deprivileged, running_submission, secure_exec_path
from .closed_loop.answers import InvalidAnswerError, numbers, parse_json
from .closed_loop.episodes import Simulation
from .closed_loop.probes import ProbeLock
from .closed_loop.seeds import seed_rng
from .closed_loop.solver import READY_TIMEOUT_FACTOR, Solver, SolverMissing
from .closed_loop.wire import SolverAborted
from .files import read_bytes, read_json, read_text
from .grading import grade_artifact_rollout, grade_closed_loop, grade_open_loop
from .rollout import Problem, run_program
from .scoring import Anchor, ratio_rewards, read_anchor, zero_verdict
from .stage import agent_user, fail, require, stage_config, stage_dir, submission_dir, verdict_path
from .verdict import Verdict, write_verdict

__all__ = [
    "READY_TIMEOUT_FACTOR",
    "Anchor",
    "InvalidAnswerError",
    "ProbeLock",
    "Problem",
    "Simulation",
    "Solver",
    "SolverAborted",
    "SolverMissing",
    "Verdict",
    "agent_user",
    "clear_agent_account",
    "deprivileged",
    "fail",
    "grade_artifact_rollout",
    "grade_closed_loop",
    "grade_open_loop",
    "numbers",
    "parse_json",
    "ratio_rewards",
    "read_anchor",
    "read_bytes",
    "read_json",
    "read_text",
    "require",
    "run_program",
    "running_submission",
    "secure_exec_path",
    "seed_rng",
    "stage_config",
    "stage_dir",
    "submission_dir",
    "verdict_path",
    "write_verdict",
    "zero_verdict",
]
