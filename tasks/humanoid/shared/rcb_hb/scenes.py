"""Each task's scene, and the one state that it starts in."""

import os
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

WITH_HANDS = ("powerlift", "room", "bookshelf_simple")
TASKS = (
    *WITH_HANDS,
    "stair",
    "hurdle",
    "balance_hard",
    "highbar_simple",
    "package",
    "truck",
    "sit_simple",
)
SHELF_GOALS = {
    "trophy": (0.75, -0.25, 1.55),
    "book_c": (0.8, 0.05, 0.95),
    "chalk": (0.8, -0.25, 0.95),
    "book_e": (0.85, 0.05, 0.35),
    "book_b": (0.85, -0.25, 0.35),
}
"""In the order in which they are to be placed."""
CLUTTER = ("chair", "trophy", "headphone", "package_a", "package_b", "snow_globe")

_SEED, _NOISE = 0, 0.01
_WITHOUT_NOISE = ("bookshelf_simple", "highbar_simple")
_TINTS = ((1, 0.8, 0.8), (1, 0.5, 0.5), (0.9, 0.2, 0.2), (0.5, 0, 0), (0.2, 0, 0))
_HEADPHONE_TURN = (0.0733422, 0.0519076, -0.240058, -0.966591)
_FREE_JOINT = 7


def robot_of(task: str) -> str:
    return "h1hand" if task in WITH_HANDS else "h1"


def tracking_camera(task: str) -> str:
    special = {
        "hurdle": "cam_hurdle",
        "truck": "cam_hurdle",
        "bookshelf_simple": "cam_hand_visible",
    }
    return special.get(task, "cam_default")


def load(task: str) -> Any:
    if task not in TASKS:
        raise ValueError(f"there is no task {task!r}; there are {', '.join(TASKS)}")
    folder = Path(os.environ.get("RCB_SCENES") or Path(__file__).parents[1] / "scenes")
    return mujoco.MjModel.from_xml_path(str(folder / f"envs/{robot_of(task)}_pos_{task}.xml"))


def start(task: str, model: Any, data: Any, *, with_noise: bool = True) -> None:
    mujoco.mj_resetDataKeyframe(model, data, 0)
    if with_noise and task not in _WITHOUT_NOISE:
        data.qpos += np.random.default_rng(_SEED).uniform(-_NOISE, _NOISE, model.nq)
    draws = np.random.RandomState(_SEED)
    if task == "package":
        data.qpos[-7:-4] = *draws.uniform(-2, 2, 2), 0.35
        model.body("package_destination").pos[:2] = draws.uniform(-2, 2, 2)
    elif task == "room":
        _scatter(model, data, draws)
    elif task == "bookshelf_simple":
        _show_goals(model)
    data.ctrl[:] = 0
    mujoco.mj_forward(model, data)


def _scatter(model: Any, data: Any, draws: np.random.RandomState) -> None:
    """There is one draw more than there are objects. As upstream, it lands in two finger joints."""
    for slot in range(len(CLUTTER) + 1):
        at = model.nq - _FREE_JOINT * (len(CLUTTER) + 1 - slot)
        data.qpos[at] = draws.uniform(slot - 3.5, slot - 2.5)
        data.qpos[at + 1] = draws.uniform(1.2, 3.5) * draws.choice([1, -1])
    turn = model.jnt_qposadr[model.body("headphone").jntadr[0]] + 3
    data.qpos[turn : turn + 4] = _HEADPHONE_TURN


def _show_goals(model: Any) -> None:
    """Each object to be placed is tinted, and a ghost of it stands at its goal."""
    tints = dict(zip(SHELF_GOALS, _TINTS, strict=True))
    for ghost in map(model.body, range(model.nbody)):
        if (name := ghost.name.removesuffix("_vision")) != ghost.name:
            tint = tints.get(name, (0.8, 0.8, 0.8))
            model.geom_rgba[model.geom_bodyid == model.body(name).id, :3] = tint
            model.geom_rgba[model.geom_bodyid == ghost.id] = *tint, 0.2 * (name in tints)
            ghost.pos = SHELF_GOALS.get(name, ghost.pos)
