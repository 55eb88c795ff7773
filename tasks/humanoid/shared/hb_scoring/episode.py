"""An episode with its reward put back."""

from typing import Any

from numpy.typing import NDArray
from rcb_hb.physics import Physics

from hb_scoring import rewards


class Episode:
    def __init__(self, physics: Physics) -> None:
        physics.reset()
        self.physics = physics
        self.total = 0.0
        self._reward = rewards.BY_TASK[physics.task](physics.model, physics.data)

    def step(self, targets: NDArray[Any]) -> bool:
        """Whether it has ended. The step that ends it is paid."""
        self.physics.advance(targets)
        self.total += self._reward()
        return self._reward.has_ended or self.physics.has_ended()
