"""`python -m hb_scoring.replay TASK ACTIONS.npy POSES.npy`: print how the actions do, as JSON."""

import json
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rcb_hb.physics import Physics

from hb_scoring.episode import Episode


def replay(physics: Physics, actions: NDArray[Any]) -> tuple[dict[str, Any], NDArray[Any]]:
    """Also returns `qpos` at the start and after each step."""
    episode, qpos, steps = Episode(physics), physics.data.qpos, 0
    poses = np.tile(qpos, (len(actions) + 1, 1))
    for steps, targets in enumerate(physics.targets(actions), 1):
        has_ended = episode.step(targets)
        poses[steps] = qpos
        if has_ended:
            break
    found = {"return": episode.total, "steps": steps, "state_sha": physics.state_sha()}
    return found, poses[: steps + 1]


if __name__ == "__main__":
    outcome, poses = replay(Physics(sys.argv[1]), np.load(sys.argv[2]))
    np.save(sys.argv[3], poses)
    print(json.dumps(outcome))
