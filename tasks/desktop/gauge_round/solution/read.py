"""Find each blue hub and its red needle in screenshots. The scales are as the dials print them."""

import math
import sys
from statistics import fmean

from PIL import Image

SCALES = [
    {"PI-101": (0, 16), "TI-102": (100, 300), "FI-103": (0, 40)},
    {"PI-201": (0, 25), "TI-202": (20, 120), "LI-203": (-200, 200)},
    {"PI-301": (-8, 8), "TI-302": (0, 500), "AI-303": (0, 10)},
]
HUB, NEEDLE, SWEEP = bytes((0, 0, 160)), bytes((220, 0, 0)), 270


def pixels_of(colour: bytes, picture: Image.Image) -> list[tuple[int, int]]:
    data, found, at = picture.tobytes(), [], -1
    while (at := data.find(colour, at + 1)) >= 0:
        if at % 3 == 0:
            found.append(divmod(at // 3, picture.width)[::-1])
    return found


print("tag,value")
for file, scales in zip(sys.argv[1:], SCALES, strict=True):
    screen = Image.open(file).convert("RGB")
    hubs, needles = sorted(pixels_of(HUB, screen)), pixels_of(NEEDLE, screen)
    for place, (tag, (low, high)) in enumerate(scales.items()):
        own = hubs[place * len(hubs) // 3 : (place + 1) * len(hubs) // 3]
        x, y = map(fmean, zip(*own, strict=True))
        near = [point for point in needles if math.dist(point, (x, y)) < 165]
        to_x, to_y = map(fmean, zip(*near, strict=True))
        share = 0.5 + math.degrees(math.atan2(to_x - x, y - to_y)) / SWEEP
        print(f"{tag},{low + share * (high - low):.2f}")
