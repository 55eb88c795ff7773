import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hb_scoring.trajectory import read_actions
from PIL import Image
from rcb_client import Robot
from rcb_hb.scenes import WITH_HANDS

from ale_verify import EvidenceError
from appliance.runs.assets import fetch
from appliance.taskspec.load import load_tasks
from appliance.taskspec.sets import load_set
from tests.humanoid.staging import DATA, NINE, TASKS, grade, service

EACH = [NINE[0], *(pytest.param(task, marks=pytest.mark.slow) for task in NINE[1:])]
STILL = np.zeros((10, 19))


def lowered(task):
    return {"package": -100, "highbar_simple": 1e-4}.get(task, 0.05)


def zeros(task):
    return np.zeros((10, 61 if task in WITH_HANDS else 19))


@pytest.mark.parametrize("task", EACH)
def test_a_trajectory_passes_a_lowered_bar_and_not_the_real_one(task, tmp_path):
    np.savez(path := tmp_path / "trajectory.npz", task=task, actions=zeros(task))
    passed = grade(task, "unlimited", path, tmp_path, lowered(task))
    failed = grade(task, "unlimited", path, tmp_path)
    assert (passed.reward, failed.reward) == (1, 0)
    assert passed.metrics["return"] == failed.metrics["return"] != 0
    assert np.ptp(Image.open(tmp_path / "tests/out/replay.png")) > 100


@pytest.mark.parametrize("task", EACH)
def test_a_journal_passes_a_lowered_bar_unless_it_is_changed(task, tmp_path):
    with service(task, tmp_path, lowered(task)) as (url, _):
        result = Robot(url).submit("joint_position", zeros(task), cameras="none")
        assert result.meta["reason"] == "success"
    assert grade(task, "limited", tmp_path / "data", tmp_path, lowered(task)).reward == 1
    (np.fromfile(rows := tmp_path / "data/trajectory_live.f64") + 1e-3).tofile(rows)
    assert grade(task, "limited", tmp_path / "data", tmp_path, lowered(task)).reward == 0


def test_unusable_work_is_a_zero_with_its_reason_even_under_a_bar_of_nothing(tmp_path):
    np.savez(path := tmp_path / "trajectory.npz", task="stair", actions=STILL * np.nan)
    verdict = grade("stair", "unlimited", path, tmp_path, -1)
    assert verdict.reward == 0
    assert "not all finite" in str(verdict.verification)


def archive(**arrays):
    np.savez_compressed(file := io.BytesIO(), **{"task": "stair", "actions": STILL} | arrays)
    return file.getvalue()


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as packed:
        with packed.open("task.npy", "w") as member:
            np.save(member, "stair")
        with packed.open("actions.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


BAD = {
    "infinite": (lambda: archive(actions=STILL + np.inf), "not all finite"),
    "narrow": (lambda: archive(actions=STILL[:, :5]), "not rows of 19"),
    "flat": (lambda: archive(actions=STILL[0]), "not rows of 19"),
    "text": (lambda: archive(actions=STILL.astype(str)), "not rows of 19"),
    "long": (lambda: archive(actions=np.zeros((1001, 19))), "1001"),
    "other task": (lambda: archive(task="room"), "for the task room"),
    "pickled array": (lambda: archive(actions=np.array([Path], object)), "plain arrays"),
    "pickle": (lambda: pickle.dumps(STILL), "plain arrays"),
    "cut short": (lambda: archive()[:-30], "plain arrays"),
    "bomb": (lambda: archive(actions=np.zeros((200_000, 19))), "over 16 MiB"),
    "false shape": (lambda: claiming((10**12, 19)), "plain arrays"),
    "enormous": (lambda: bytes(17 << 20), "trajectory.npz"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_archive_is_refused_by_its_cause(kind, tmp_path):
    make, cause = BAD[kind]
    (path := tmp_path / "trajectory.npz").write_bytes(make())
    with pytest.raises(EvidenceError, match=cause):
        read_actions(str(path), "stair", 19, 1000)


def test_the_set_is_of_the_tasks_as_they_are_and_no_agent_gets_a_reward():
    fetch([TASKS / "stair_limited"], DATA)
    task_set, tasks = load_set(Path("humanoidbench")), load_tasks([TASKS])
    assert len(task_set.tasks) == len(tasks) == 20
    for task in tasks:
        task_set.require_member(task)
        given = task.environment.image.context
        assert not any("scoring" in name or "anchor" in name for name in given)
        assert ("tools/rcb_hb" in given) == (task.labels["mode"] == ["unlimited"])
