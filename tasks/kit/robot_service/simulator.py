"""What the service needs of a simulator."""

from typing import Any, Literal, Protocol

from numpy.typing import NDArray

Ending = Literal["success", "failed"]


class Simulator(Protocol):
    """After `reset`, the same actions must always lead to the same state."""

    control_dt: float
    max_steps: int
    first_action: NDArray[Any]
    """The targets that hold until the agent gives any. An action has as many values, each ±1."""
    proprio_layout: list[str]
    cameras: list[str]
    depth_cameras: list[str]

    def describe(self) -> dict[str, Any]:
        """The robot's documentation, for `spec()`."""

    def reset(self) -> None: ...

    def step(self, action: NDArray[Any]) -> Ending | None: ...

    def proprio(self) -> NDArray[Any]: ...

    def picture(self, camera: str) -> NDArray[Any]:
        """Height by width by 3 bytes, of the same size for every camera."""

    def depth(self, camera: str) -> NDArray[Any]: ...

    def state_sha(self) -> str: ...
