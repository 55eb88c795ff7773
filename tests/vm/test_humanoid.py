"""HumanoidBench, and the services that its limited mode is made of, in real machines."""

import os
import signal

import numpy as np
import pytest
from PIL import Image

from tests.humanoid.staging import NINE, TASKS

SERVICE = """\
[[environment.services]]
name = "counter"
port = 8000
command = ["perl", "count.pl"]
memory_mb = 256
"""
# It answers once, and crashes. Its other port must be out of reach.
COUNT = """\
use IO::Socket::INET;
my ($other, $own) =
    map { IO::Socket::INET->new(LocalPort => $_, Listen => 5, ReuseAddr => 1) } 8001, 8000;
my $caller = $own->accept;
system "echo called >>/srv/calls";
print $caller "42\\n";
exit 1;
"""
CALLS = """\
ask() { read -r said </dev/tcp/127.0.0.1/$1 && echo $said; }
ask 8001 || ls /srv/count.pl || ls /sys/class/net
ask 8000; until ask 8000; do sleep 0.2; done
"""
ASKS = "cat </dev/tcp/127.0.0.1/8000"
GRADES = """echo '{"reward":' $(($(wc -l </srv/calls) == 2)) '}' >/logs/verifier/reward.json"""
LOOKS = """\
python3 - <<'END'
import importlib.util
from rcb_client import Robot
print([name for name in ("mujoco", "rcb_hb", "hb_scoring") if importlib.util.find_spec(name)])
print(Robot().get_obs("none", seconds=0.2).meta["control_steps"])
END
sleep 20
"""


@pytest.fixture
def served(make_task):
    files = {
        "services/counter/Dockerfile": "FROM ale-base",
        "services/counter/files/count.pl": COUNT,
        "tests/test.sh": GRADES,
    }
    task = make_task(files, environment=SERVICE)
    manifest, rule = task / "task.toml", '[{ service = "counter", source = "/srv/calls" }]'
    manifest.write_text(manifest.read_text().replace('["answer.txt"]', rule))
    return task


def test_a_service_is_reached_by_one_port_restarts_and_gives_its_files(graded, served, script):
    episode = graded("run", served, "--agent", script(CALLS))
    assert episode.read("logs/agent.stdout").split() == ["lo", "42", "42"]
    assert episode.outcome == ("completed", 1)


@pytest.mark.slow
def test_losing_the_services_machine_is_no_score(underway, served, script):
    process, episode = underway(served, "--agent", script(f"echo started; sleep 5; {ASKS}"))
    (pid,) = (event["pid"] for event in episode.events if event.get("role") == "solver.counter")
    os.kill(pid, signal.SIGKILL)
    assert "Traceback" not in process.communicate()[1]
    assert episode.outcome == ("env_error", None)


@pytest.mark.slow
def test_sit_simple_validates_in_both_modes_and_is_reported(ale, scenes):
    found = ale.json("validate", *TASKS.glob("sit_simple_*"))["tasks"]
    assert [(task["passed"], task["has_reference"]) for task in found] == [(True, True)] * 2
    oracle = next(row for row in ale.json("report")["rows"] if row["harness"] == "oracle")
    assert {mode: s["tasks_passed"] for mode, s in oracle["by"]["mode"].items()} == {
        "limited": 1,
        "unlimited": 1,
    }
    assert all(best["value"] >= best["bar"] == 750 for best in oracle["best"].values())
    assert len(list(ale.cwd.glob("runs/*/*/logs/verifier/**/replay.png"))) == 4


@pytest.mark.slow
def test_the_limited_agent_has_no_simulator_and_its_cameras_are_shown(graded, script, scenes):
    episode = graded("run", TASKS / "stair_limited", "--agent", script(LOOKS))
    assert episode.read("logs/agent.stdout").split() == ["[]", "10"]
    assert (episode.outcome, episode.result["metrics"]["steps"]) == (("completed", 0), 10)
    screens = [np.asarray(Image.open(path)) for path in sorted(episode.folder.glob("screens/*"))]
    assert len(screens) > 1
    assert all(camera.std() > 5 for camera in np.split(screens[-1], 3, axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["limited", "unlimited"])
@pytest.mark.parametrize("task", NINE)
def test_a_scored_task_gives_0_untouched_and_has_no_reference(ale, scenes, task, mode):
    (found,) = ale.json("validate", TASKS / f"{task}_{mode}")["tasks"]
    assert (found["passed"], found["has_reference"]) == (True, False)
    assert found["untouched"]["rewards"]["reward"] == 0
