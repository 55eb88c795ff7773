"""The numbers that a task chooses for its runs."""

import json
from pathlib import Path
from typing import NamedTuple


class Rules(NamedTuple):
    """Seconds are those of a native machine."""

    episodes: int = 60
    probe_rate: float = 0.1
    probe_pass_fraction: float = 0.5
    step_timeout_s: float = 30.0
    program_timeout_s: float = 30.0
    max_processes: int = 64
    max_memory_mb: int = 512
    max_file_mb: int = 64
    scoring_cap: float = 1.5


def read_rules(path: Path) -> Rules:
    """The file may be absent. A misspelt key is an error, since it would change the results."""
    if not path.exists():
        return Rules()
    rules = Rules(**json.loads(path.read_text(encoding="utf-8-sig")))
    for name, value, default in zip(Rules._fields, rules, Rules(), strict=True):
        if type(value) not in (int, type(default)) or not value >= 0:
            raise ValueError(f"{name} must be a number like {default}, not {value!r}")
    return rules
