"""HumanoidBench's replay, service and cameras, natively, beside MuJoCo as it comes."""

import os
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from appliance import shipped
from appliance.host.state import VARIABLE
from tests.bench.table import duration, ratio_row, row, stopwatch
from tests.humanoid import staging

REPEATS, CHUNK = 7, 50


def bare_loop(physics, actions):
    import mujoco

    physics.reset()
    for targets in physics.targets(actions):
        physics.data.ctrl[:] = targets
        mujoco.mj_step(physics.model, physics.data, 10)


def share_row(measure, ours, bare, target):
    """The two are timed by turns, so that both meet the same load."""
    pairs = [(ours(), stopwatch(bare)[0]) for _ in range(REPEATS)]
    mine, theirs = map(median, zip(*pairs, strict=True))
    share, wanted = theirs / mine, f"{target:.0%}" if target else ""
    row(
        measure,
        duration(mine),
        duration(theirs),
        f"{share:.0%}",
        wanted,
        target and share >= target,
    )


def episodes(task, folder):
    import numpy as np
    from hb_scoring.replay import replay
    from rcb_client import Robot
    from rcb_hb.physics import Physics

    physics = Physics(task)
    actions = np.zeros((1000, physics.model.nu))
    actions = actions[: replay(physics, actions)[0]["steps"]]
    bare, name = partial(bare_loop, physics, actions), f"{task}, {len(actions)} steps"
    share_row(f"Replay: {name}", lambda: stopwatch(lambda: replay(physics, actions))[0], bare, 0.85)

    with staging.service(task, folder / task, 1e9, RCB_RESET_BUDGET="99") as (url, _):
        robot, chunks = Robot(url), np.split(actions, range(CHUNK, len(actions), CHUNK))

        def served(**view):
            robot.reset("none")
            return stopwatch(lambda: [robot.submit("joint_position", c, **view) for c in chunks])[0]

        share_row(f"Service: {name}", partial(served, cameras="none"), bare, 0.7)
        looking = partial(served, cameras="left_eye_camera", video="none")
        share_row("  with a picture after each chunk", looking, bare, None)
        if len(chunks) <= 2:
            share_row("  with the default: a video from each camera", served, bare, None)


def frames(task):
    import mujoco
    from rcb_hb.cameras import Cameras
    from rcb_hb.physics import Physics

    def seconds(draw):
        return median(stopwatch(draw)[0] for _ in range(REPEATS))

    for camera in ("left_eye_camera", "cam_default"):
        physics = Physics(task)
        with mujoco.Renderer(physics.model, 256, 256) as stock:
            stock.update_scene(physics.data, camera)
            theirs = seconds(stock.render)
        with closing(Cameras(physics.model, 256, 256)) as cameras:
            ours = seconds(partial(cameras.picture, physics.data, camera))
        ratio_row(f"A frame: {task}, {camera}", ours, theirs, 8)


def measure(state, _):
    sys.path += [
        str(shipped.TASKS / each) for each in ("kit", "kit/robot_client", "humanoid/shared")
    ]
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {VARIABLE: str(state.root), "MUJOCO_GL": "osmesa"}
        scenes = staging.staged("stair_unlimited", "tests/scenes", Path(folder, "scenes"))
        os.environ["RCB_SCENES"] = str(scenes)
        for task in ("sit_simple", "stair", "truck", "room"):
            episodes(task, Path(folder))
        for task in ("stair", "room"):
            frames(task)
