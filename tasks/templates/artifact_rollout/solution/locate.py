"""Least squares. Less their mean, the squared range equations are linear in the position."""

import json
import sys


def centred(values: list[float]) -> list[float]:
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))


survey = json.load(sys.stdin)
beacons, ranges = survey["beacons"], survey["ranges"]
xs = centred([x for x, _ in beacons])
ys = centred([y for _, y in beacons])
targets = [(x * x + y * y - r * r) / 2 for (x, y), r in zip(beacons, ranges, strict=True)]

xx, xy, yy = dot(xs, xs), dot(xs, ys), dot(ys, ys)
xt, yt = dot(xs, targets), dot(ys, targets)
determinant = xx * yy - xy * xy
print(json.dumps([(yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant]))
