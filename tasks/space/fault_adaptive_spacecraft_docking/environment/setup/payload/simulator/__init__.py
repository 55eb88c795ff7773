"""Planar docking with thrusters that are rewired in flight.

A vector in the plane is a complex number, x + iy. Units are metres, seconds and radians.
"""

from .simulation import Simulation

__all__ = ["Simulation"]
