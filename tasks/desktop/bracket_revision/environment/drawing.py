"""The drawing of revision B. Only the picture is given to the agent."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

Point = tuple[float, float]

sheet = Figure(figsize=(12, 7), dpi=100)
paper: Any = sheet.add_axes((0, 0, 1, 1), xlim=(-32, 256), ylim=(-88, 80), aspect="equal")
paper.axis("off")


def outline(*corners: Point) -> None:
    paper.add_patch(Polygon(corners, fill=False, linewidth=1.6))


def line(start: Point, end: Point, style: str = "-", width: float = 0.5) -> None:
    paper.plot(*zip(start, end, strict=True), color="black", linestyle=style, linewidth=width)


def hole(x: float, y: float, diameter: float) -> None:
    paper.add_patch(Circle((x, y), diameter / 2, fill=False, linewidth=1.6))
    reach = diameter / 2 + 3
    line((x - reach, y), (x + reach, y), "-.")
    line((x, y - reach), (x, y + reach), "-.")


def measure(start: Point, end: Point, *, x: float | None = None, y: float = 0) -> None:
    """Upwards along the line at `x`, or else across along that at `y`."""
    one, other = ((point[0], y) if x is None else (x, point[1]) for point in (start, end))
    line(start, one)
    line(end, other)
    paper.annotate("", one, other, arrowprops={"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0})
    length = abs(one[0] - other[0]) + abs(one[1] - other[1])
    if x is None:
        paper.text((one[0] + other[0]) / 2, y + 0.8, f"{length:g}", ha="center", size=12)
    else:
        middle = (one[1] + other[1]) / 2
        paper.text(x - 0.5, middle, f"{length:g}", ha="right", va="center", size=12, rotation=90)


def note(text: str, at: Point, place: Point) -> None:
    paper.annotate(text, at, place, size=12, arrowprops={"arrowstyle": "->"})


# From the front, from the right, and from above.
outline((0, 0), (96, 0), (96, 46), (84, 58), (12, 58), (0, 46))
line((0, 8), (96, 8), "--")
hole(48, 35, 26)
measure((0, 46), (48, 51), y=64)
measure((0, 46), (96, 46), y=72)
measure((0, 0), (32, 35), x=-10)
measure((0, 0), (12, 58), x=-20)
note("Ø26 through", (57.2, 44.2), (64, 22))
note("2 × chamfer 12 × 45°", (90, 52), (100, 62))  # noqa: RUF001

outline((160, 0), (210, 0), (210, 8), (170, 8), (170, 58), (160, 58))
measure((160, 58), (170, 58), y=64)
measure((160, 0), (210, 0), y=-9)
measure((210, 0), (210, 8), x=219)

outline((0, -80), (96, -80), (96, -30), (0, -30))
line((0, -70), (96, -70), width=1.6)
for across in (14, 48, 82):
    hole(across, -44, 9)
measure((0, -30), (14, -37), y=-22)
measure((14, -37), (48, -37), y=-22)
measure((48, -37), (82, -37), y=-22)
measure((0, -80), (6, -44), x=-10)
note("3 × Ø9 through", (85.2, -47.2), (102, -58))  # noqa: RUF001

outline((160, -82), (250, -82), (250, -46), (160, -46))
title = "BEARING BRACKET, REVISION B\nMillimetres, ±0.1\nFront, right side, and top below"
paper.text(164, -64, title, size=13, va="center", linespacing=1.8)
sheet.savefig("drawing.png")
