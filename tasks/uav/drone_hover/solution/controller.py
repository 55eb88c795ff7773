"""Cascaded position and attitude control, with an observer for whatever the model leaves out.

The controller flies a nominal 1 kg drone in still air. The observer compares the velocity that
this model predicts with the measured one, and so finds the acceleration due to mass and wind.
"""

import json
import math
import sys
from typing import NamedTuple

Vector = list[float]

# From the instruction and quadrotor.xml.
STEP_S = 0.02
GOAL_M = (0.0, 0.0, 1.5)
GRAVITY_M_S2 = (0.0, 0.0, -9.81)
MAX_THRUST_N = 6.0
ROTOR_LAG_S = 0.04
ARM_M = 0.12
TWIST_M = 0.02
INERTIA_KG_M2 = (0.01, 0.01, 0.016)
ROTOR_SIGNS = ((1, -1, 1), (1, 1, -1), (-1, 1, 1), (-1, -1, -1))  # of roll, pitch and yaw torque

POSITION_GAIN, VELOCITY_GAIN = 10.0, 5.5
ANGLE_GAINS, RATE_GAINS = (150.0, 150.0, 16.0), (18.0, 18.0, 7.0)
OBSERVER_RAD_S = 8.0
MAX_LEAN = 0.7  # sideways over upward thrust
MIN_LIFT_N = 3.0


class Memory(NamedTuple):
    velocity: Vector  # as predicted for this step
    disturbance: Vector
    thrust_n: float


def control(seen: dict[str, Vector], memory: Memory | None) -> tuple[Vector, Memory]:
    memory = memory or Memory(seen["velocity"], [0.0] * 3, -GRAVITY_M_S2[2])
    axes = body_axes(seen["orientation"])
    surprise = [seen["velocity"][i] - memory.velocity[i] for i in range(3)]
    disturbance = [
        memory.disturbance[i] + OBSERVER_RAD_S**2 * STEP_S * surprise[i] for i in range(3)
    ]

    force = wanted_force(seen, disturbance)
    commands = mix(dot(force, axes[2]), wanted_torque(force, axes, seen["angular_velocity"]))

    settled = 1 - math.exp(-STEP_S / ROTOR_LAG_S)
    thrust_n = memory.thrust_n + settled * (MAX_THRUST_N * sum(commands) - memory.thrust_n)
    model = [thrust_n * axes[2][i] + GRAVITY_M_S2[i] + disturbance[i] for i in range(3)]
    velocity = [
        memory.velocity[i] + STEP_S * (model[i] + 2 * OBSERVER_RAD_S * surprise[i])
        for i in range(3)
    ]
    return commands, Memory(velocity, disturbance, thrust_n)


def wanted_force(seen: dict[str, Vector], disturbance: Vector) -> Vector:
    x, y, z = (
        POSITION_GAIN * (GOAL_M[i] - seen["position"][i])
        - VELOCITY_GAIN * seen["velocity"][i]
        - GRAVITY_M_S2[i]
        - disturbance[i]
        for i in range(3)
    )
    z = max(z, MIN_LIFT_N)
    allowed = MAX_LEAN * z / max(math.hypot(x, y), MAX_LEAN * z)
    return [allowed * x, allowed * y, z]


def wanted_torque(force: Vector, axes: list[Vector], rates: Vector) -> Vector:
    """Turn the body's z axis towards the force, and its x axis towards the world's."""
    forward, left, _ = axes
    size = math.hypot(*force)
    errors = (
        -dot(force, left) / size,
        dot(force, forward) / size,
        -math.atan2(forward[1], forward[0]),
    )
    return [
        INERTIA_KG_M2[i] * (ANGLE_GAINS[i] * errors[i] - RATE_GAINS[i] * rates[i]) for i in range(3)
    ]


def mix(thrust_n: float, torque: Vector) -> Vector:
    roll_n, pitch_n, yaw_n = torque[0] / ARM_M, torque[1] / ARM_M, torque[2] / TWIST_M
    rotors_n = ((thrust_n + r * roll_n + p * pitch_n + y * yaw_n) / 4 for r, p, y in ROTOR_SIGNS)
    return [min(max(newtons / MAX_THRUST_N, 0.0), 1.0) for newtons in rotors_n]


def body_axes(quaternion: Vector) -> list[Vector]:
    """The body's forward, left and up directions, in the world."""
    w, x, y, z = quaternion
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)],
        [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)],
        [2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)],
    ]


def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def main() -> None:
    # What was known on entering each step, so that a repeated step starts from the same place.
    memories: dict[int, Memory] = {}
    print("READY", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["type"] == "act":
            t = request["t"]
            commands, memories[t + 1] = control(request["obs"], memories.get(t))
            print(json.dumps({"action": commands}), flush=True)
        else:
            memories.clear()
            print(json.dumps({"ok": True}), flush=True)


if __name__ == "__main__":
    main()
