"""When a task's own rule ends its episode, as far as the state alone can tell."""

import math
from collections.abc import Callable
from typing import Any

_LOWEST_PELVIS = {"hurdle": 0.2, "powerlift": 0.2, "room": 0.3, "bookshelf_simple": 0.58}
_LOWEST_PELVIS |= {"sit_simple": 0.5, "balance_hard": 0.8}
_FLOOR = 0

DELIVERED_M = 0.1


def ending(task: str, model: Any, data: Any) -> Callable[[], bool]:
    qpos = data.qpos
    if task == "stair":
        torso = data.body("torso_link").xmat
        return lambda: bool(torso.item(8) < 0.1)
    if task == "highbar_simple":
        head = data.site("head").xpos
        return lambda: bool(head.item(2) < 2)
    if task == "package":
        destination, box = data.site("destination_loc").xpos, qpos[-7:-4]
        return lambda: math.dist(box.tolist(), destination.tolist()) < DELIVERED_M
    lowest = _LOWEST_PELVIS.get(task, -math.inf)
    if task == "balance_hard":
        sphere, board = (model.geom(f"{n}_collision").id for n in ("pivot_sphere", "stand_board"))
        allowed = ({sphere, _FLOOR}, {sphere, board})
        return lambda: (
            qpos.item(2) < lowest
            or any(
                (sphere in pair or _FLOOR in pair) and set(pair) not in allowed
                for pair in data.contact.geom.tolist()
            )
        )
    return lambda: bool(qpos.item(2) < lowest)
