"""The H1 behind the robot service: what a real one would give, and nothing else."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from rcb_hb import scenes
from rcb_hb.cameras import Cameras
from rcb_hb.physics import CONTROL_DT, MAX_STEPS, Physics
from robot_service import Ending

from hb_scoring import datasheet
from hb_scoring.episode import Episode


class Robot:
    control_dt, max_steps = CONTROL_DT, MAX_STEPS

    def __init__(self, task: str, bar: float, *, has_depth: bool = False) -> None:
        self._physics = physics = Physics(task)
        self._bar = bar
        self._room_camera = _fix_in_the_room(physics, scenes.tracking_camera(task))
        self._cameras = Cameras(physics.model, *datasheet.PICTURE)
        self._sheet = datasheet.describe(physics, self._room_camera, has_depth=has_depth)
        joints = self._sheet["proprio"]["joints"]
        self._readings = (
            physics.data.qpos[7 : 7 + len(joints)],
            physics.data.qvel[6 : 6 + len(joints)],
        )
        self._gyro, self._turn = physics.data.qvel[3:6], physics.data.qpos[3:7]
        self.proprio_layout = [f"{joint}_{what}" for what in ("pos", "vel") for joint in joints]
        self.proprio_layout += [
            f"imu_{what}_{axis}" for what in ("gyro", "gravity") for axis in "xyz"
        ]
        self.first_action = physics.actions_for(0)
        self.cameras = [*datasheet.EYES, datasheet.ROOM]
        self.depth_cameras = list(datasheet.EYES) if has_depth else []
        self.state_sha = physics.state_sha
        self.reset()

    def describe(self) -> dict[str, Any]:
        return self._sheet

    def reset(self) -> None:
        self._episode = Episode(self._physics)

    def step(self, action: NDArray[Any]) -> Ending | None:
        has_ended = self._episode.step(self._physics.targets(action))
        return "success" if self._episode.total >= self._bar else "failed" if has_ended else None

    def proprio(self) -> NDArray[Any]:
        w, x, y, z = self._turn.tolist()
        size = w * w + x * x + y * y + z * z  # MuJoCo leaves the first one as the noise made it
        down = 2 * (w * y - x * z), -2 * (y * z + w * x), x * x + y * y - w * w - z * z
        return np.concatenate([*self._readings, self._gyro, [each / size for each in down]])

    def picture(self, camera: str) -> NDArray[Any]:
        own = self._room_camera if camera == datasheet.ROOM else camera
        return self._cameras.picture(self._physics.data, own)

    def depth(self, camera: str) -> NDArray[Any]:
        return self._cameras.depth(self._physics.data, camera)


def _fix_in_the_room(physics: Physics, name: str) -> str:
    """The camera that would follow the robot stays where it starts."""
    camera, start = physics.model.camera(name), physics.data.camera(name)
    camera.mode, camera.bodyid, camera.pos = mujoco.mjtCamLight.mjCAMLIGHT_FIXED, 0, start.xpos
    mujoco.mju_mat2Quat(camera.quat, start.xmat)
    return name
