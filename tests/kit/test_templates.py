import subprocess
import sys
from pathlib import Path

import pytest

from tests.native import NativeTask

TEMPLATES = Path(__file__).parents[2] / "tasks/templates"


@pytest.mark.parametrize("pattern", ["closed_loop", "open_loop", "artifact_rollout"])
def test_untouched_scores_zero_and_the_reference_one(pattern, tmp_path):
    task = NativeTask(TEMPLATES / pattern, tmp_path)
    assert task.grade()["rewards"] == {"reward": 0}
    task.solve()
    assert task.grade()["rewards"] == {"reward": 1}


def practise(task, *arguments):
    command = [sys.executable, "-E", "-m", "practice", *arguments]
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    return subprocess.run(command, cwd=task.home, env=path, capture_output=True, text=True)


def test_practice_needs_only_the_payload_and_repeats_a_seed(tmp_path):
    task = NativeTask(TEMPLATES / "closed_loop", tmp_path)
    assert "there is no run.sh" in practise(task).stderr
    task.solve()
    first, second = (practise(task, "--seed", "5").stdout.splitlines() for _ in range(2))
    assert first[:-1] == second[:-1]
    assert first[-2].startswith("mean_parked_share 0.8")
    assert first[-1].startswith("match lock holds")


def test_practice_shows_the_controllers_errors(tmp_path):
    task = NativeTask(TEMPLATES / "closed_loop", tmp_path)
    (task.submission / "run.sh").write_text("echo no such module >&2")
    finished = practise(task)
    assert finished.returncode == 1
    assert "no such module" in finished.stderr
    assert "never said READY" in finished.stderr
