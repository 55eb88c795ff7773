"""One task's robot and scene in motion."""

import hashlib
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rcb_hb import scenes
from rcb_hb.endings import ending

CONTROL_DT, MAX_STEPS = 0.02, 1000
SUBSTEPS = 10


class Physics:
    def __init__(self, task: str) -> None:
        self.task = task
        self.model = scenes.load(task)
        self.data = mujoco.MjData(self.model)
        self.low, self.high = self.model.actuator_ctrlrange.astype(np.float32).T.copy()
        self.servos = [self.model.actuator(i).name for i in range(self.model.nu)]
        self.has_ended = ending(task, self.model, self.data)
        self._ctrl, self._span = self.data.ctrl, self.high - self.low
        self.reset()

    def reset(self) -> None:
        scenes.start(self.task, self.model, self.data)

    def targets(self, actions: Any) -> NDArray[np.float32]:
        """In radians, for one action or for many. Single precision is part of the task."""
        unit = np.asarray(actions).clip(-1, 1).astype(np.float32)
        radians: NDArray[np.float32] = (unit + 1) / 2 * self._span + self.low
        return radians

    def actions_for(self, radians: Any) -> NDArray[np.float32]:
        return np.clip(2 * (radians - self.low) / self._span - 1, -1, 1).astype(np.float32)  # type: ignore[no-any-return]

    def advance(self, targets: NDArray[np.float32]) -> None:
        """Poses, sensors and contacts are then one physics step older than `qpos`."""
        self._ctrl[:] = targets
        mujoco.mj_step(self.model, self.data, SUBSTEPS)

    def state_sha(self) -> str:
        data = self.data
        state = np.concatenate([data.qpos, data.qvel, [data.time], data.qacc_warmstart])
        return hashlib.sha1(state.tobytes()).hexdigest()[:12]
