"""What the verify stage tells a grader, and how a grader says that the task is broken."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import NoReturn

from .closed_loop.rules import Rules, read_rules


def fail(message: str) -> NoReturn:
    """Exit with no score. This is for faults of the task, never of the submission."""
    sys.exit(f"task error: {message}")


def require(condition: object, message: str) -> None:
    if not condition:
        fail(message)


def under_engine() -> bool:
    """Whether this is a disposable machine in which the grader is root."""
    return "ALE_VERIFY_PYTHON" in os.environ


def agent_user() -> str:
    return os.environ.get("ALE_AGENT_USER", "user")


def stage_dir() -> Path:
    return _path("ALE_STAGE_DIR")


def submission_dir() -> Path:
    # Links down to the home are the image's own. Any below it are the agent's.
    return _path("ALE_HOME").resolve() / "submission"


def verdict_path() -> Path:
    """Where the verdict goes outside an engine."""
    return _path("ROBOTICS_GRADER_VERDICT_PATH")


@cache
def stage_config() -> Rules:
    try:
        rules = read_rules(stage_dir() / "grader_config.json")
    except (OSError, TypeError, ValueError) as problem:
        fail(f"grader_config.json: {problem}")
    require(rules.episodes >= 1, "grader_config.json: episodes must be at least 1")
    return rules


def _path(variable: str) -> Path:
    return Path(os.environ.get(variable) or fail(f"{variable} is not set"))
