import time
from pathlib import Path

import pytest

GRADER = """
from robotics_grader import grade_artifact_rollout, numbers, parse_json

class Echo:
    def __init__(self, seed): self.secret = seed % 10**9
    def question(self): return f"[{self.secret}]" + " " * 200_000
    def measure(self, answer): return {"quality": numbers(parse_json(answer), 1) == [self.secret]}
    def forfeit(self): return {"quality": 0.0}

grade_artifact_rollout(Echo)
"""


@pytest.fixture
def bench(bench):
    bench.grader = GRADER
    bench.rules = {"episodes": 4, "program_timeout_s": 0.5, "max_file_mb": 2}
    return bench


@pytest.mark.parametrize(("script", "reward"), [("cat", 1), ("echo [7]", 0)])
def test_the_program_is_scored_on_hidden_inputs(bench, script, reward):
    bench.submit_shell(script)
    verdict = bench.grade()
    assert (verdict["reward"], verdict["episodes_aborted"]) == (reward, 0)


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("sleep 60", "did not finish in time"),
        ("yes", "printed more than"),
        ("cat; exit 3", "status 3"),
        ("printf '\\xff'", "not UTF-8"),
        ("echo [NaN]", "finite"),
    ],
)
def test_a_misdeed_costs_its_problem_which_stays_in_the_mean(bench, misdeed, complaint):
    bench.submit_shell(f"if mkdir first; then {misdeed}; else cat; fi")
    verdict = bench.grade()
    assert (verdict["mean_quality"], verdict["episodes_aborted"]) == (0.75, 1)
    assert complaint in verdict["diagnostic"]


def test_a_daemon_neither_delays_the_answer_nor_survives_it(bench):
    bench.submit_shell("setsid sleep 20 & echo $! >>pids; cat")
    assert bench.grade()["reward"] == 1
    pids = (bench.submission / "pids").read_text().split()
    assert len(pids) == 4
    assert not any(Path("/proc", pid).exists() for pid in pids)


def test_a_program_that_never_works_earns_nothing_even_if_forfeits_do(bench):
    bench.grader = GRADER.replace('{"quality": 0.0}', '{"quality": 0.2}')
    bench.submit_shell("exit 1")
    assert bench.grade()["reward"] == 0


def test_a_slow_but_legal_program_cannot_outlast_the_stage(bench):
    bench.rules["episodes"] = 100
    bench.submit_shell("sleep 0.1; cat")
    started = time.monotonic()
    verdict = bench.grade(ALE_VERIFY_DEADLINE_SECONDS="2")
    assert time.monotonic() - started < 2
    assert 0 < verdict["mean_quality"] < 0.2
