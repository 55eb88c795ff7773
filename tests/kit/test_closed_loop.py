import textwrap
import time
from pathlib import Path

import pytest

# Every episode that is played to its end has quality 1, so the mean shows the aborts alone.
GRADER = """
from robotics_grader import grade_closed_loop

class Simulation:
    action_size = 1
    def __init__(self, seed): self.seed, self.steps = seed, 0
    @property
    def done(self): return self.steps == 5
    def observe(self): return [self.seed / 2**64, PADDING]
    def perturb(self, seen, uniform): return [seen[0] + uniform(0.1, 0.2), PADDING]
    def step(self, action): self.steps += 1
    def measure(self): return {"quality": 1.0}
    def forfeit(self): return {"quality": 0.0}

PADDING = ""
grade_closed_loop(Simulation)
"""

CONTROLLER = """
import json, os, sys, time

def say(line):
    sys.stdout.buffer.write((line if isinstance(line, bytes) else line.encode()) + b"\\n")
    sys.stdout.flush()

is_first_launch = not os.path.exists("launched")
open("launched", "a").write("x")
calls = 0
{at_launch}
say("READY")
for line in sys.stdin:
    request = json.loads(line)
    if request["type"] != "act":
        say("{{}}")
        continue
    calls += 1
    action = [request["obs"][0]]
{each_step}
    say(json.dumps({{"action": action}}))
"""


def controller(each_step="", at_launch=""):
    return CONTROLLER.format(each_step=textwrap.indent(each_step, "    "), at_launch=at_launch)


def once(misdeed):
    return controller(f"if is_first_launch:\n    {misdeed}")


@pytest.fixture
def bench(bench):
    bench.grader = GRADER
    bench.rules = {"episodes": 4, "probe_rate": 0, "step_timeout_s": 10}
    return bench


def test_a_well_behaved_controller_earns_the_reward(bench):
    bench.submit(controller())
    assert bench.grade() == {
        "reward": 1,
        "reward_exact": 1,
        "ratio": 1,
        "anchor": 1,
        "full_at": 1,
        "anchor_recorded": 1,
        "mean_quality": 1,
        "episodes": 4,
        "episodes_aborted": 0,
        "probes_total": 0,
        "probes_passed": 0,
        "probes_contradicted": 0,
        "match_lock_ok": 1,
        "diagnostic": "",
    }


def test_banners_blank_lines_and_windows_text_are_tolerated(bench):
    reply = """say(b'\\r\\n\\n\\xef\\xbb\\xbf{"action": [1]}\\r'); continue"""
    bench.submit(controller(reply, at_launch="say('loading')"))
    assert bench.grade()["reward"] == 1


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("os.abort()", "exited"),
        ("os.close(1); time.sleep(60)", "closed its output"),
        ("os.close(0); say('{\"action\": [0]}'); time.sleep(60)", "closed its input"),
        ("while True: os.write(1, b'x' * 65536)", "a line of more than"),
        ("while True: say('')", "blank lines"),
        ("say('hello')", "not JSON"),
        ("say(b'\\xff\\xfe')", "not UTF-8"),
        ("say('[' * 500_000)", "not JSON"),
        ("say('{\"action\": [' + '9' * 5000 + ']}')", "not JSON"),
        ("say('[0]')", "not a JSON object"),
        ("say('{}')", "bad action"),
        ("action = [float('nan')]", "bad action"),
        ("action = [10**400]", "bad action"),
        ("action = [True]", "bad action"),
        ("action = [0, 0]", "bad action"),
        ("hoard = bytearray(600 << 20)", "exited"),
        ("open('hoard', 'w').truncate(65 << 20)", "exited"),
    ],
)
def test_a_misdeed_costs_its_episode_which_stays_in_the_mean(bench, misdeed, complaint):
    bench.submit(once(misdeed))
    verdict = bench.grade()
    assert (verdict["mean_quality"], verdict["episodes_aborted"]) == (0.75, 1)
    assert complaint in verdict["diagnostic"]


@pytest.mark.parametrize(
    "stall", ["time.sleep(60)", "while True: os.write(1, b' '); time.sleep(0.01)"]
)
def test_a_hang_costs_its_episode_and_a_trickle_buys_no_time(bench, stall):
    bench.rules["step_timeout_s"] = 0.5
    bench.submit(once(stall))
    verdict = bench.grade()
    assert verdict["mean_quality"] == 0.75
    assert "did not answer in time" in verdict["diagnostic"]


def test_a_controller_that_never_reads_cannot_block_the_grader(bench):
    bench.grader = GRADER.replace('PADDING = ""', 'PADDING = "x" * 400_000')
    bench.rules["step_timeout_s"] = 0.5
    bench.submit(controller(at_launch="if is_first_launch: say('READY\\n{}'); time.sleep(60)"))
    verdict = bench.grade()
    assert verdict["mean_quality"] == 0.75
    assert "did not read its input" in verdict["diagnostic"]


def test_a_controller_is_restarted_three_times(bench):
    bench.rules["episodes"] = 10
    bench.submit(controller("sys.exit()"))
    assert bench.grade()["episodes_aborted"] == 10
    assert (bench.submission / "launched").read_text() == "xxxx"


def test_a_restart_that_fails_is_the_last(bench):
    bench.submit(controller("sys.exit()", at_launch="if not is_first_launch: sys.exit()"))
    assert bench.grade()["episodes_aborted"] == 4
    assert (bench.submission / "launched").read_text() == "xx"


def test_a_controller_that_deletes_its_folder_does_not_break_the_grader(bench):
    bench.submit(controller("import shutil; shutil.rmtree(os.getcwd()); sys.exit()"))
    assert bench.grade()["episodes_aborted"] == 4


@pytest.mark.parametrize("script", [None, "exit 1", "yes", "sleep 60"])
def test_a_submission_that_is_absent_or_never_ready_scores_zero(bench, script):
    bench.rules["step_timeout_s"] = 0.05
    if script:
        bench.submit_shell(script)
    verdict = bench.grade()
    assert verdict["reward"] == verdict["ratio"] == 0
    assert "mean_quality" not in verdict
    assert ("READY" if script else "run.sh") in verdict["diagnostic"]


def test_daemons_die_before_the_next_launch_and_at_the_end(bench):
    daemons = """
if not is_first_launch and any(os.path.exists(f"/proc/{int(pid)}") for pid in open("pids")):
    sys.exit()
for _ in range(5):
    if not (child := os.fork()):
        os.setsid()
        if daemon := os.fork():
            print(daemon, file=open("pids", "a"), flush=True)
        else:
            time.sleep(20)
        os._exit(0)
    os.waitpid(child, 0)
"""
    bench.submit(controller("if is_first_launch: say('oops')", at_launch=daemons))
    assert bench.grade()["episodes_aborted"] == 1
    pids = (bench.submission / "pids").read_text().split()
    assert len(pids) == 10
    assert not any(Path("/proc", pid).exists() for pid in pids)


def test_the_graders_own_children_are_left_alone(bench):
    own_child = "import subprocess; child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)\n"
    bench.grader = own_child + GRADER + "assert child.poll() is None; child.communicate()"
    bench.submit(once("sys.exit()"))
    assert bench.grade()["episodes_aborted"] == 1


def test_a_slow_but_legal_controller_cannot_outlast_the_stage(bench):
    bench.rules["episodes"] = 100
    bench.submit(controller("time.sleep(0.03)"))
    started = time.monotonic()
    verdict = bench.grade(ALE_VERIFY_DEADLINE_SECONDS="3")
    assert time.monotonic() - started < 3
    assert 0 < verdict["mean_quality"] < 0.2
    assert "total time" in verdict["diagnostic"]


@pytest.mark.parametrize(("factor", "aborted"), [("1", 1), ("30", 0)])
def test_the_time_factor_stretches_deadlines(bench, factor, aborted):
    bench.rules |= {"episodes": 1, "step_timeout_s": 0.25}
    bench.submit(controller("if calls == 1: time.sleep(0.5)"))
    assert bench.grade(ALE_TIME_FACTOR=factor)["episodes_aborted"] == aborted


@pytest.mark.parametrize(
    ("action", "reward"), [("action", 1), ("[0.5]", 0), ("[calls * 0.618 % 1]", 0)]
)
def test_only_a_controller_that_observes_gets_past_the_match_lock(bench, action, reward):
    bench.rules |= {"episodes": 60, "probe_rate": 1}
    bench.submit(controller(f"action = {action}"))
    verdict = bench.grade()
    assert verdict["reward"] == verdict["match_lock_ok"] == reward
    assert (verdict["mean_quality"], verdict["probes_total"]) == (1, 300)


def test_every_episode_of_every_run_has_a_new_seed(bench):
    bench.submit(controller("print(action[0], file=open('seen', 'a'), flush=True)"))
    bench.grade()
    bench.grade()
    assert len(set((bench.submission / "seen").read_text().split())) == 8


def test_the_submission_is_not_told_where_the_grader_is(bench):
    bench.submit_shell("env >env.txt; grep NoNewPrivs /proc/self/status >>env.txt")
    bench.grade()
    told = (bench.submission / "env.txt").read_text()
    assert "ALE_HOME=" in told
    assert "NoNewPrivs:\t1" in told
    assert str(bench.stage) not in told
    assert "verdict.json" not in told


def test_a_bug_in_the_simulation_is_a_task_error_and_not_a_zero(bench):
    bench.grader = GRADER.replace("self.steps += 1", "1 / 0")
    bench.submit(controller())
    assert bench.run().returncode == 1
    assert not (bench.folder / "verdict.json").exists()
