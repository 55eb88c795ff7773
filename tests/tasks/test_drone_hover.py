from pathlib import Path

import pytest

from tests.native import NativeTask

TASK = Path(__file__).parents[2] / "tasks/uav/drone_hover"

EQUAL_THRUST = """
import json, sys
print("READY", flush=True)
for line in sys.stdin:
    seen = json.loads(line).get("obs")
    thrust = seen and {thrust}
    print(json.dumps(dict(action=[thrust] * 4)), flush=True)
"""


@pytest.fixture
def task(tmp_path):
    return NativeTask(TASK, tmp_path)


def test_untouched_scores_zero_and_the_reference_one(task):
    assert task.grade()["rewards"] == {"reward": 0}
    task.solve()
    verdict = task.grade()
    assert verdict["rewards"] == {"reward": 1}
    metrics = verdict["metrics"]
    assert metrics["ratio"] == pytest.approx(1, abs=0.05)
    assert metrics["mean_crashes"] == metrics["episodes_aborted"] == 0
    assert metrics["probes_passed"] > 0.95 * metrics["probes_total"] > 100


@pytest.mark.parametrize(
    "thrust", ["9.81 / 24", "9.81 / 24 + 1.5 - seen['position'][2] - 0.3 * seen['velocity'][2]"]
)
def test_equal_thrust_on_all_rotors_gets_nowhere(task, thrust):
    (task.submission / "controller.py").write_text(EQUAL_THRUST.format(thrust=thrust))
    (task.submission / "run.sh").write_text("exec python3 controller.py")
    metrics = task.grade()["metrics"]
    assert metrics["episodes_aborted"] == 0
    assert metrics["mean_episode_reward"] < 0.05 * metrics["anchor"]


def test_a_controller_that_assumes_the_nominal_mass_and_still_air_scores_low(task):
    task.solve()
    controller = task.submission / "controller.py"
    controller.write_text(
        controller.read_text().replace("OBSERVER_RAD_S = 8.0", "OBSERVER_RAD_S = 0.0")
    )
    verdict = task.grade()
    assert verdict["metrics"]["match_lock_ok"]
    assert verdict["rewards"]["reward"] < 0.5
