"""Sit down, and hand in the actions."""

from pathlib import Path

from rcb_hb import Session
from sitting import sitting

session = Session()
servos = [session.model.actuator(i).name for i in range(session.model.nu)]
radians = sitting(servos, [session.data.joint(servo).qpos[0] for servo in servos])
session.save_trajectory(session.actions_for(radians), Path.home() / "output/trajectory.npz")
