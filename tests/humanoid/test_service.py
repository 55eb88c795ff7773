import http.client
import io
import json

import av
import numpy as np
import pytest
from rcb_client import EpisodeOver, Robot

from tests.humanoid.staging import grade, service

ROW = np.zeros(19)
CAMERAS = {"left_eye_camera", "right_eye_camera", "room_camera"}


def move(robot, rows, **options):
    return robot.submit("joint_position", rows, **{"cameras": "none"} | options)


def ask(url, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_it_gives_the_senses_and_nothing_else(tmp_path):
    with service("sit_simple", tmp_path) as (url, _):
        spec, first = (robot := Robot(url)).spec(), robot.get_obs()
        assert (spec["protocol"], spec["budget"]["reset"]) == ("eai-standard/2.1", 0)
        assert sum(spec["links"]["mass_kg"]) == pytest.approx(51.65, abs=0.01)
        assert set(first.last) == set(spec["cameras"]) == CAMERAS
        assert all(p.shape == (256, 256, 3) and p.std() > 5 for p in first.last.values())
        assert first.proprio.shape == (1, 44)
        assert first.proprio[0, -3:] == pytest.approx([0, 0, -1], abs=0.03)
        assert (robot.get_obs().proprio == first.proprio).all()

        moved = move(robot, [ROW, ROW + 2], dt=0.1, cameras=["room_camera"])
        assert (moved.meta["control_steps"], moved.meta["n_clipped"]) == (10, 19)
        assert len(list(av.open(io.BytesIO(moved.video["room_camera"])).decode())) == 3
        assert not any(word in json.dumps(moved.meta) for word in ("reward", "return", "sha"))
        moved.save(tmp_path / "seen")
        assert (tmp_path / "seen/last/room_camera.jpg").exists()

        assert robot.get_obs("none", seconds=30).meta["reason"] == "failed"
        with pytest.raises(EpisodeOver):
            move(robot, ROW)
        with pytest.raises(RuntimeError, match="404"):
            robot.reset()


def test_a_bad_request_is_refused_and_no_time_passes(tmp_path):
    with service("sit_simple", tmp_path) as (url, _):
        robot = Robot(url)
        for rows, options, cause in (
            ([ROW, ROW * np.nan], {}, "finite"),
            (ROW[:5], {}, "rows of 19"),
            (np.zeros((501, 19)), {}, "may last 10 s"),
            (ROW, {"dt": 0.03}, "whole multiple"),
            (ROW, {"dt": float("nan")}, "dt must be"),
            (ROW, {"cameras": ["cam_default"]}, "cameras must be"),
            (ROW, {"include_depth": True}, "no depth"),
            (np.zeros((500_000, 19)), {}, "413"),
        ):
            with pytest.raises(ValueError, match=cause):
                move(robot, rows, **options)
        for body in (b"[" * 100_000, b"RCB1\xff\xff\xff\xff", b"7", b'{"type": []}', b"\x80\x04."):
            assert ask(url, "POST", "/submit", body)[0] == 400
        assert ask(url, "GET", "/../anchor.json")[0] == 404
        assert (robot.status()["control_steps"], robot.status()["done"]) == (0, False)


def test_it_resumes_after_a_crash_and_the_last_episode_counts(tmp_path):
    settings = {"bar": 8, "RCB_RESET_BUDGET": "1", "RCB_OBS_DEPTH": "1"}
    with service("sit_simple", tmp_path, **settings) as (url, _):
        move(robot := Robot(url), ROW + 1, dt=0.1)
        depth = robot.reset(include_depth=True).depth
        assert set(depth) == CAMERAS - {"room_camera"}
        assert 1 < depth["left_eye_camera"].max() <= 10
        with pytest.raises(EpisodeOver, match="no reset is left"):
            robot.reset()
        before = move(robot, ROW, dt=0.1)
    for name in ("episode.jsonl", "trajectory_live.f64"):
        with (tmp_path / "data" / name).open("ab") as file:
            file.write(b'{"ev": "cut sh')
    assert grade("sit_simple", "limited", tmp_path / "data", tmp_path, 8).reward == 0

    with service("sit_simple", tmp_path, **settings) as (url, _):
        robot = Robot(url)
        assert (robot.get_obs("none").proprio[-1] == before.proprio[-1]).all()
        assert move(robot, ROW, dt=2).meta["reason"] == "success"
    assert grade("sit_simple", "limited", tmp_path / "data", tmp_path, 8).reward == 1
