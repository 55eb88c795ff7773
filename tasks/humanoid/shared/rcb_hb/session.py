"""The simulator as the agent uses it."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from video import as_mp4

from rcb_hb import scenes
from rcb_hb.cameras import Cameras
from rcb_hb.physics import CONTROL_DT, MAX_STEPS, Physics

_FIRST_SHELF_OBJECT = -19
_STEPS_A_FRAME = 5


class Session:
    max_steps = MAX_STEPS

    def __init__(self, task: str | None = None) -> None:
        self._physics = physics = Physics(task or os.environ["RCB_TASK"])
        self.task, self.model, self.data = physics.task, physics.model, physics.data
        self.low, self.high = physics.low, physics.high
        """Each servo's range, in radians."""
        self.actions_for = physics.actions_for
        self._start_sha = physics.state_sha()
        self._steps = self._total = self._resets = 0
        self._recordings: list[list[NDArray[Any]]] = []

    def reset(self) -> NDArray[Any]:
        self._physics.reset()
        self._steps, self._resets = 0, self._resets + 1
        for actions in self._recordings:
            actions.clear()
        return self.obs()

    def obs(self) -> NDArray[Any]:
        """`qpos`, then `qvel`. `package` puts the robot's first, and adds three positions."""
        qpos, qvel = self.data.qpos, self.data.qvel
        if self.task == "package":
            goal, *hands = (
                self.data.site(s).xpos for s in ("destination_loc", "left_hand", "right_hand")
            )
            return np.concatenate([qpos[:-7], qvel[:-6], goal, qpos[-7:], qvel[-6:], *hands])
        return np.concatenate(
            [qpos, qvel, [_FIRST_SHELF_OBJECT] * (self.task == "bookshelf_simple")]
        )

    def step(self, action: Any) -> tuple[NDArray[Any], None, bool]:
        """The observation, no reward, and whether the episode has ended."""
        action = np.array(action, np.float64)
        if action.shape != self.low.shape or not np.isfinite(action).all():
            raise ValueError(f"an action is {len(self.low)} finite numbers")
        self._physics.advance(self._physics.targets(action))
        self._steps, self._total = self._steps + 1, self._total + 1
        for actions in self._recordings:
            actions.append(action)
        return self.obs(), None, self._physics.has_ended() or self._steps >= MAX_STEPS

    @contextmanager
    def recording(self) -> Iterator[SimpleNamespace]:
        """Its `actions` are those of the block, since the last reset in it."""
        actions: list[NDArray[Any]] = []
        self._recordings.append(actions)
        try:
            yield SimpleNamespace(actions=actions)
        finally:
            self._recordings.pop()

    def replay(self, actions: Any) -> dict[str, Any]:
        """From the start, until they run out or the episode ends. Returns the status."""
        for _ in self._playing(actions):
            pass
        return self.status()

    def status(self) -> dict[str, Any]:
        counts = {"sim_steps": self._steps, "sim_steps_total": self._total, "resets": self._resets}
        return {"scored": False, "state_sha": self._physics.state_sha(), **counts}

    def save_trajectory(self, actions: Any, path: str | Path, meta: Any = None) -> None:
        rows = np.asarray(actions, np.float64)
        if rows.shape[1:] != self.low.shape or not 0 < len(rows) <= MAX_STEPS:
            raise ValueError(f"a trajectory is 1 to {MAX_STEPS} actions of {len(self.low)} numbers")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.savez(
            path,
            actions=rows,
            task=self.task,
            env_id=f"{scenes.robot_of(self.task)}-{self.task}-v0",
            instance_sha=self._start_sha,
            action_layout=self._physics.servos,
            meta=json.dumps(meta or {}),
        )

    def render_video(self, actions: Any, path: str | Path) -> None:
        """A replay, as an MP4 file of ten pictures a second."""
        camera = scenes.tracking_camera(self.task)
        with closing(Cameras(self.model, 360, 480)) as cameras:
            steps = self._playing(actions)
            frames = [cameras.picture(self.data, camera) for n in steps if n % _STEPS_A_FRAME == 0]
        Path(path).write_bytes(as_mp4(frames, 1 / (_STEPS_A_FRAME * CONTROL_DT)))

    def _playing(self, actions: Any) -> Iterator[int]:
        rows = list(actions)
        self.reset()
        yield 0
        for action in rows:
            is_done = self.step(action)[2]
            yield self._steps
            if is_done:
                return
