"""A simulated robot as a service, `eai-standard/2.1`. It takes any `Simulator`."""

from robot_service.simulator import Ending, Simulator

__all__ = ["Ending", "Simulator"]
