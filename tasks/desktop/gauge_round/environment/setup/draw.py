"""Set every needle afresh. The values go where only the grader can read them."""

import json
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

AREAS = {
    "Boiler": [("PI-101", "bar", 0, 16), ("TI-102", "°C", 100, 300), ("FI-103", "t/h", 0, 40)],
    "Feed water": [
        ("PI-201", "bar", 0, 25),
        ("TI-202", "°C", 20, 120),
        ("LI-203", "mm", -200, 200),
    ],
    "Flue": [("PI-301", "mbar", -8, 8), ("TI-302", "°C", 0, 500), ("AI-303", "% O2", 0, 10)],
}
CELL, RADIUS, SWEEP = 360, 160, 270
FONT = ImageFont.truetype("DejaVuSans.ttf", 18)


def gauge(
    pen: ImageDraw.ImageDraw, x: int, caption: str, low: int, high: int, share: float
) -> None:
    def at(part: float, reach: float) -> tuple[float, float]:
        angle = math.radians(SWEEP * (part - 0.5))
        return x + reach * math.sin(angle), CELL / 2 - reach * math.cos(angle)

    pen.circle((x, CELL / 2), RADIUS, "white", "black", 4)
    steps = 4 if (high - low) % 8 == 0 else 5
    for tick in range(10 * steps + 1):
        part, length = tick / (10 * steps), 24 if tick % 10 == 0 else 16 if tick % 5 == 0 else 9
        pen.line([at(part, RADIUS - 6), at(part, RADIUS - 6 - length)], "black", 2)
        if tick % 10 == 0:
            pen.text(at(part, RADIUS - 52), f"{low + part * (high - low):g}", "black", FONT, "mm")
    pen.multiline_text((x, CELL / 2 + 110), caption, "black", FONT, "mm", align="center")
    pen.line([at(share, 0), at(share, RADIUS - 14)], (220, 0, 0), 3)
    pen.circle((x, CELL / 2), 9, (0, 0, 160))


truth = {}
for area, gauges in AREAS.items():
    page = Image.new("RGB", (CELL * len(gauges), CELL), (200, 205, 210))
    for place, (tag, unit, low, high) in enumerate(gauges):
        share = random.SystemRandom().uniform(0.04, 0.96)
        gauge(ImageDraw.Draw(page), CELL * place + CELL // 2, f"{tag}\n{unit}", low, high, share)
        truth[tag] = {"value": low + share * (high - low), "span": high - low}
    page.save(f"/var/lib/panel/{area}.png", compress_level=1)
Path("/opt/ale/gauges.json").write_text(json.dumps(truth))
