"""The robot's documentation: its geometry in the pelvis's frame, with every joint at 0."""

from typing import Any

import mujoco
import numpy as np
from rcb_hb import scenes
from rcb_hb.cameras import FAR_M, NEAR_M
from rcb_hb.physics import Physics

EYES, ROOM = ("left_eye_camera", "right_eye_camera"), "room_camera"
PICTURE = (256, 256)

_FRAME = "the pelvis: x forward, y left, z up; every joint at 0"
_ROOM_FRAME = "the floor below the pelvis at the start: x along its heading, z up"
_IMU = {
    "mounted": "in the pelvis",
    "frame": "the pelvis's own",
    "gyro": "angular velocity in rad/s, by the right hand",
    "gravity": "the unit vector that points down; (0, 0, -1) when upright",
}


def _rounded(values: Any) -> Any:
    return (np.round(np.asarray(values, np.float64), 3) + 0).tolist()


def describe(physics: Physics, room_camera: str, *, has_depth: bool) -> dict[str, Any]:
    """`physics` is at its start."""
    model, zero = physics.model, mujoco.MjData(physics.model)
    zero.qpos[:] = 0
    zero.qpos[3] = 1
    mujoco.mj_kinematics(model, zero)
    mujoco.mj_comPos(model, zero)
    mujoco.mj_camlight(model, zero)
    links = np.flatnonzero(model.body_rootid == model.body("pelvis").id).tolist()
    joints = [joint for joint in range(1, model.njnt) if model.jnt_bodyid[joint] in links]
    cameras = {eye: _camera(model, zero, eye, "on the head", _FRAME, has_depth) for eye in EYES}
    cameras[ROOM] = _camera(model, physics.data, room_camera, "in the room", _ROOM_FRAME, False)
    depth = {"cameras": EYES, "units": "m", "range_m": [NEAR_M, FAR_M], "nothing_in_range": 0}
    return {
        "simulator": "humanoidbench",
        "robot": scenes.robot_of(physics.task),
        "gl_backend": "osmesa",
        "action_types": {"joint_position": _servos(physics)},
        "proprio": {
            "joints": [model.joint(joint).name for joint in joints],
            "axis": _rounded(zero.xaxis[joints]),
            "position_m": _rounded(zero.xanchor[joints]),
            "units": "rad and rad/s",
            "axis_frame": _FRAME,
            "position_frame": _FRAME,
        },
        "imu": _IMU,
        "links": _links(model, zero, links),
        "cameras": cameras,
        "depth": depth if has_depth else None,
    }


def _servos(physics: Physics) -> dict[str, Any]:
    count = len(physics.servos)
    return {
        "dim": count,
        "layout": physics.servos,
        "lower": [-1] * count,
        "upper": [1] * count,
        "range_rad": physics.model.actuator_ctrlrange.tolist(),
        "units": "-1 is the low end of range_rad, and 1 the high end",
        "dtype": "float32",
        "semantics": "the target of each position servo",
    }


def _links(model: Any, zero: Any, links: list[int]) -> dict[str, Any]:
    names = [model.body(link).name for link in links]
    return {
        "frame": _FRAME,
        "names": names,
        "parent": [None, *(model.body(model.body_parentid[link]).name for link in links[1:])],
        "mass_kg": _rounded(model.body_mass[links]),
        "com_m": _rounded(zero.xipos[links]),
        "feet": {name: _bounds(model, zero, name) for name in names if name.endswith("ankle_link")},
        "feet_units": "the least and the greatest corner of its collision shape, in metres",
    }


def _bounds(model: Any, zero: Any, link: str) -> Any:
    (geom,) = np.flatnonzero((model.geom_bodyid == model.body(link).id) & (model.geom_contype > 0))
    first, count = (
        each[model.geom_dataid[geom]] for each in (model.mesh_vertadr, model.mesh_vertnum)
    )
    corners = model.mesh_vert[first : first + count] @ zero.geom_xmat[geom].reshape(3, 3).T
    return _rounded([corners.min(axis=0), corners.max(axis=0)] + zero.geom_xpos[geom])


def _camera(
    model: Any, data: Any, name: str, mounted: str, frame: str, has_depth: bool
) -> dict[str, Any]:
    """From the floor below the pelvis, along its heading: with the pelvis at 0, its own frame."""
    pelvis, camera = data.body("pelvis"), data.camera(name)
    heading = np.arctan2(pelvis.xmat[3], pelvis.xmat[0])
    cos, sin = np.cos(heading), np.sin(heading)
    back = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    right, up, behind = (back @ camera.xmat.reshape(3, 3)).T
    pose = {
        "position_m": back @ (camera.xpos - pelvis.xpos * (1, 1, 0)),
        "forward": -behind,
        "up": up,
        "right": right,
    }
    return {
        "rgb": True,
        "depth": has_depth,
        "hw": PICTURE,
        "fovy_deg": float(model.camera(name).fovy[0]),
        "mounted": mounted,
        "pose": {"frame": frame} | {key: _rounded(value) for key, value in pose.items()},
    }
