"""Sit down, knowing only what the service tells."""

import numpy as np
from rcb_client import Robot
from sitting import sitting

robot = Robot()
servos = robot.spec()["action_types"]["joint_position"]
readings = robot.get_obs(cameras="none").meta["proprio"]
now = dict(zip(readings["layout"], readings["now"], strict=True))
radians = sitting(servos["layout"], [now[f"{servo}_pos"] for servo in servos["layout"]])
low, high = np.transpose(servos["range_rad"])
for chunk in np.split(2 * (radians - low) / (high - low) - 1, 10):
    if (result := robot.submit("joint_position", chunk, video="none")).done:
        break
print(result.meta["reason"], "at step", result.meta["control_steps"])
