"""What the robot's senses took in during one call."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import rcb1
from numpy.typing import NDArray
from video import as_mp4

from robot_service.requests import View
from robot_service.simulator import Simulator


class Samples:
    def __init__(
        self, simulator: Simulator, view: View, look: Callable[[str], NDArray[Any]]
    ) -> None:
        self._simulator = simulator
        self._view = view
        self._look = look
        self._taken: dict[str, list[NDArray[Any]]] = defaultdict(list)

    def take(self, *, is_last: bool = False) -> None:
        self._taken["proprio"].append(self._simulator.proprio())
        for camera in self._view.cameras if is_last or self._view.video != "none" else ():
            self._taken[f"frames/{camera}"].append(self._look(camera))
        for camera in self._view.depth_cameras:
            self._taken[f"depth/{camera}"].append(self._simulator.depth(camera).astype(np.float16))

    def parts(self) -> dict[str, Any]:
        """Where no time has passed there is no video, and its one frame takes its place."""
        view, parts = (
            self._view,
            dict[str, Any]({n: np.array(each) for n, each in self._taken.items()}),
        )
        parts["proprio"] = parts["proprio"].astype(np.float32)
        has_video = view.video in ("mp4", "both") and len(parts["proprio"]) > 1
        for camera in view.cameras:
            frames = parts[f"frames/{camera}"]
            parts[f"last/{camera}"] = frames[-1]
            if has_video:
                fps = 1 / (view.every * self._simulator.control_dt)
                parts[f"video/{camera}"] = rcb1.Video(as_mp4(frames, fps), fps, len(frames))
            if view.video == "none" or (has_video and view.video == "mp4"):
                del parts[f"frames/{camera}"]
        return parts
