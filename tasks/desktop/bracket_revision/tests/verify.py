import json
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ale_verify import EvidenceError, write
from ale_verify.files import read_bytes

Part = dict[str, Any]

WINDOW = 0.1
X, Y, Z = range(3)
LENGTH, DEPTH, HEIGHT, BASE, UPRIGHT, CHAMFER = 96, 50, 58, 8, 10, 12
BORE, BORE_AT = 26, (48, 35)
BOLT, BOLTS_AT = 9, [(14, 36), (48, 36), (82, 36)]
WEIGHTS = {"length": 1, "height": 1, "bore": 2, "bolt_holes": 2, "chamfers": 2, "nothing_else": 2}
NOBODY = 65534


def measure(step: bytes) -> Part:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "part.step").write_bytes(step)
        shutil.copy("measure.py", folder)
        subprocess.run(
            ["freecadcmd", "measure.py"],
            cwd=folder,
            env={"HOME": name, "PATH": "/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
            timeout=40 * float(os.environ["ALE_TIME_FACTOR"]),
        )
        part: Part = json.loads(read_bytes(folder / "measured.json"))
        return part


def has_hole(part: Part, axis: int, at: tuple[float, float], diameter: float, depth: float) -> bool:
    """Its wall may be several faces, which together must go all round and all through."""
    wall = sum(
        face["area"]
        for face in part["cylinders"]
        if abs(face["axis"][axis]) > 0.9999
        and abs(2 * face["radius"] - diameter) <= WINDOW
        and all(
            abs(found - wanted) <= WINDOW
            for found, wanted in zip(face["at"][:axis] + face["at"][axis + 1 :], at, strict=True)
        )
    )
    return math.isclose(wall, math.pi * diameter * depth, rel_tol=0.03)


def chamfers(part: Part) -> int:
    """Each is judged from its own corner, so that a wrong length or height does not spoil it."""
    length, _, height = part["size"]
    return sum(
        any(
            math.dist((face["at"][X], face["at"][Z]), (x, height - CHAMFER / 2)) <= WINDOW
            and math.isclose(face["area"], CHAMFER * math.sqrt(2) * UPRIGHT, rel_tol=0.02)
            and abs(abs(face["normal"][X]) - math.sqrt(0.5)) < 0.01
            for face in part["planes"]
        )
        for x in (CHAMFER / 2, length - CHAMFER / 2)
    )


def has_nothing_else(part: Part) -> bool:
    """Every flat face lies in one of the drawing's planes, and every round one is a hole's."""
    levels = {X: (0, LENGTH), Y: (0, UPRIGHT, DEPTH), Z: (0, BASE, HEIGHT)}
    square = sum(
        face["area"]
        for face in part["planes"]
        for axis, allowed in levels.items()
        if abs(face["normal"][axis]) > 0.9999
        and any(abs(face["at"][axis] - level) <= WINDOW for level in allowed)
    )
    others = math.pi * (BORE * UPRIGHT + 3 * BOLT * BASE) + 2 * CHAMFER * math.sqrt(2) * UPRIGHT
    volume: float = LENGTH * (DEPTH * BASE + (HEIGHT - BASE) * UPRIGHT) - CHAMFER**2 * UPRIGHT
    volume -= math.pi / 4 * (BORE**2 * UPRIGHT + 3 * BOLT**2 * BASE)
    return (
        part["solids"] == 1
        and math.isclose(part["area"] - square, others, rel_tol=0.025)
        and math.isclose(part["volume"], volume, rel_tol=0.02)
    )


def grade() -> dict[str, object]:
    try:
        part = measure(read_bytes("/home/user/bracket_b.step"))
    except (EvidenceError, ValueError, subprocess.TimeoutExpired) as problem:
        return {"reward": 0, "diagnostic": f"no part could be measured: {problem}"}
    if not part["solids"]:
        return {"reward": 0, "diagnostic": "the file holds no valid solid"}
    credit = {
        "length": float(abs(part["size"][X] - LENGTH) <= WINDOW),
        "height": float(abs(part["size"][Z] - HEIGHT) <= WINDOW),
        "bore": float(has_hole(part, Y, BORE_AT, BORE, UPRIGHT)),
        "bolt_holes": sum(has_hole(part, Z, at, BOLT, BASE) for at in BOLTS_AT) / len(BOLTS_AT),
        "chamfers": chamfers(part) / 2,
    }
    credit["nothing_else"] = float(min(credit.values()) == 1 and has_nothing_else(part))
    reward = sum(WEIGHTS[name] * share for name, share in credit.items()) / sum(WEIGHTS.values())
    return {"reward": reward, "metrics": credit}


write(grade())
