"""Against figures from HumanoidBench's own code."""

import json

import mujoco
import numpy as np
import pytest
from hb_scoring import rewards
from hb_scoring.episode import Episode
from rcb_hb import Session, scenes
from rcb_hb.physics import Physics

from appliance.taskspec.load import load_task
from tests.humanoid.staging import DATA, NINE, TASKS, staged

pytestmark = pytest.mark.parametrize("task", [*NINE, "sit_simple"])


@pytest.fixture(scope="module")
def scene_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes")


@pytest.fixture
def expected(task, scene_folder, monkeypatch):
    if not any(scene_folder.iterdir()):
        staged("stair_unlimited", "tests/scenes", scene_folder)
    monkeypatch.setenv("RCB_SCENES", str(scene_folder))
    return json.loads((DATA / "expected.json").read_text())["tasks"][task]


def without_noise(task):
    physics = Physics(task)
    physics.reset = lambda: scenes.start(task, physics.model, physics.data, with_noise=False)
    physics.reset()
    return physics


def test_the_start_and_the_bar_are_upstreams(task, expected):
    session = Session(task)
    start = "initial_qpos" if task == "highbar_simple" else "seed0_qpos_noise_on"
    assert session.data.qpos == pytest.approx(expected[start], abs=1e-12)
    assert len(session.obs()) == expected["obs_dim"]
    for mode in ("limited", "unlimited"):
        anchor = json.loads((TASKS / f"{task}_{mode}/tests/anchor.json").read_text())
        assert anchor["value"] == expected["success_bar"]
        instruction = load_task(TASKS / f"{task}_{mode}").steps[0].instruction
        assert f"a sum of {anchor['value']} " in " ".join(instruction.split())


def test_each_pose_earns_and_ends_as_upstream(task, expected):
    physics = without_noise(task)
    model, data = physics.model, physics.data
    assert data.qpos == pytest.approx(expected["initial_qpos"], abs=1e-12)
    reward, (low, high) = rewards.BY_TASK[task](model, data), model.actuator_ctrlrange.T
    for number, probe in enumerate(expected["pose_probes"]):
        data.qpos[:], data.qvel[:] = expected["initial_qpos"], 0
        for index, value in probe["qpos_edits"].items():
            data.qpos[int(index)] = value
        data.ctrl[:] = low + (np.array(expected["hold_action"]) + 1) / 2 * (high - low)
        if number:
            data.qvel[:2] = 0.6, -0.2
            data.ctrl += 0.02
        mujoco.mj_forward(model, data)
        assert reward() == pytest.approx(probe["reward"], abs=1e-12), number
        assert (reward.has_ended or physics.has_ended()) == probe["terminated"], number


def test_each_run_earns_and_ends_as_upstream(task, expected):
    physics, runs = without_noise(task), expected["runs"][mujoco.__version__]
    for name, action in (("zeros", np.zeros(expected["nu"])), ("hold", expected["hold_action"])):
        episode, totals, ended_at = Episode(physics), [0], None
        while not ended_at and len(totals) <= expected["max_steps"]:
            ended_at = len(totals) if episode.step(physics.targets(action)) else None
            totals.append(episode.total)
        assert np.diff(totals)[:25] == pytest.approx(runs[name]["rewards_first_25"], abs=1e-9)
        assert ended_at == runs[name]["termination_step"]
