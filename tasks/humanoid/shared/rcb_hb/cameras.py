"""Pictures in software. The scenes ask for a shadow map that takes half a second to draw."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

NEAR_M, FAR_M = 0.01, 10


class Cameras:
    def __init__(self, model: Any, height: int, width: int) -> None:
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.map.znear = NEAR_M / model.stat.extent
        model.vis.global_.offheight, model.vis.global_.offwidth = height, width
        self._renderer = mujoco.Renderer(model, height, width)
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._renderer.scene.flags[effect] = False

    def picture(self, data: Any, camera: str) -> NDArray[Any]:
        self._renderer.update_scene(data, camera)
        return np.asarray(self._renderer.render())

    def depth(self, data: Any, camera: str) -> NDArray[Any]:
        """In metres along the camera's axis, and 0 where nothing is in range."""
        self._renderer.enable_depth_rendering()
        metres = self.picture(data, camera)
        self._renderer.disable_depth_rendering()
        return np.where(metres > FAR_M, 0, metres)

    def close(self) -> None:
        self._renderer.close()
