"""The cameras, side by side on the machine's display, which the appliance shows and records."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_service.simulator import Simulator

_DISPLAY = Path("/dev/fb0")
_GEOMETRY = Path("/sys/class/graphics/fb0/virtual_size")


class Monitor:
    """It also spares a second rendering of a state that has not changed."""

    def __init__(self, simulator: Simulator, *, is_shown: bool) -> None:
        self._simulator = simulator
        self._seen: dict[str, tuple[str, NDArray[Any]]] = {}
        self._screen = None
        if is_shown:
            width, height = map(int, _GEOMETRY.read_text().split(","))
            self._screen = np.zeros((height, width, 4), np.uint8)

    def look(self, camera: str) -> NDArray[Any]:
        state = self._simulator.state_sha()
        if self._seen.get(camera, [None])[0] != state:
            self._seen[camera] = state, self._simulator.picture(camera)
            self._show(camera)
        return self._seen[camera][1]

    def catch_up(self) -> None:
        """For when the agent is thinking: one camera that it has not asked for."""
        state = self._simulator.state_sha()
        stale = (c for c in self._simulator.cameras if self._seen.get(c, [None])[0] != state)
        if self._screen is not None and (camera := next(stale, None)):
            self.look(camera)

    def _show(self, camera: str) -> None:
        if self._screen is not None:
            height, width, _ = (picture := self._seen[camera][1]).shape
            left = width * self._simulator.cameras.index(camera)
            place = self._screen[:height, left : left + width, 2::-1]
            place[:] = picture[: place.shape[0], : place.shape[1]]
            _DISPLAY.write_bytes(self._screen.tobytes())
