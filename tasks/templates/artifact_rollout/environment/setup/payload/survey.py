"""A robot's noisy ranges to beacons. `python3 survey.py SEED` prints an example and its truth."""

import json
import math
import random
import sys

FIELD_M = 10.0
BEACONS = 12
NOISE_M = 0.02


class Survey:
    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        self.position, *self._beacons = (
            (rng.uniform(0, FIELD_M), rng.uniform(0, FIELD_M)) for _ in range(1 + BEACONS)
        )
        self._ranges = [
            math.dist(self.position, beacon) + rng.gauss(0, NOISE_M) for beacon in self._beacons
        ]

    def question(self) -> str:
        return json.dumps({"beacons": self._beacons, "ranges": self._ranges})


if __name__ == "__main__":
    survey = Survey(int(sys.argv[1]))
    print(survey.question())
    print("true position:", survey.position, file=sys.stderr)
