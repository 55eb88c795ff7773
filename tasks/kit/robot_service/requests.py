"""A request is checked whole before any step runs. Whatever is wrong with it is a RefusalError."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import rcb1
from numpy.typing import NDArray

from robot_service.simulator import Simulator

ACTION_TYPE = "joint_position"
LIMITS = {"max_chunk_s": 10, "max_watch_s": 30, "max_video_fps": 30, "max_frames_per_call": 3000}

_MOST_CLIPS_NAMED = 200

Fields = dict[str, Any]


class RefusalError(Exception):
    def __init__(self, status: int, error: str, **details: object) -> None:
        super().__init__(error)
        self.status, self.body = status, {"error": error, **details}


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise RefusalError(400, problem)


def parse(body: bytes) -> Fields:
    """A field that is null has its default."""
    try:
        fields, parts = (
            rcb1.unpack(body) if body.startswith(rcb1.MAGIC) else (json.loads(body or b"{}"), {})
        )
    except (ValueError, RecursionError) as error:
        raise RefusalError(400, f"the body is neither JSON nor RCB1: {error}") from None
    _require(isinstance(fields, dict), "the body must be an object")
    return {name: value for name, value in (fields | parts).items() if value is not None}


def _number(fields: Fields, name: str, default: float, least: float, most: float) -> float:
    value = fields.get(name, default)
    _require(
        type(value) in (int, float) and least <= value <= most,
        f"{name} must be from {least} to {most}",
    )
    return float(value)


def _choice(fields: Fields, name: str, default: str, allowed: Sequence[str]) -> str:
    value = fields.get(name, default)
    _require(isinstance(value, str) and value in allowed, f"{name} must be {' or '.join(allowed)}")
    return str(value)


@dataclass(frozen=True)
class View:
    cameras: list[str]
    depth_cameras: list[str]
    video: str
    every: int
    """Control steps between two samples."""

    @classmethod
    def of(cls, fields: Fields, simulator: Simulator, usual_video: str, steps: int) -> "View":
        named = fields.get("cameras", [])
        named = (
            [n.strip() for n in named.split(",") if n.strip()] if isinstance(named, str) else named
        )
        known = (*simulator.cameras, "none")
        is_known = isinstance(named, list) and all(isinstance(n, str) and n in known for n in named)
        _require(is_known, f"cameras must be among {', '.join(known)}")
        cameras = [name for name in simulator.cameras if name in named or not named]
        with_depth = fields.get("include_depth", False)
        _require(isinstance(with_depth, bool), "include_depth must be true or false")
        depth = [name for name in cameras if with_depth and name in simulator.depth_cameras]
        _require(depth or not with_depth, "these cameras give no depth")
        fps = _number(fields, "video_fps", 10, 1, LIMITS["max_video_fps"])
        every = max(1, round(1 / (simulator.control_dt * fps)))
        pictures, most = (steps // every + 2) * len(cameras + depth), LIMITS["max_frames_per_call"]
        _require(pictures <= most, f"that is {pictures} pictures, and a call may have {most}")
        video = _choice(fields, "video", usual_video, ("mp4", "frames", "both", "none"))
        return cls(cameras, depth, video, every)


def watched_steps(fields: Fields, simulator: Simulator) -> int:
    return round(_number(fields, "seconds", 0, 0, LIMITS["max_watch_s"]) / simulator.control_dt)


@dataclass(frozen=True)
class Chunk:
    actions: NDArray[np.float32]
    """One for each control step."""
    steps_a_row: int
    clipped: list[dict[str, object]]
    n_clipped: int

    @classmethod
    def of(cls, fields: Fields, simulator: Simulator, target: NDArray[Any]) -> "Chunk":
        _choice(fields, "type", "", [ACTION_TYPE])
        given, step, most = (
            _rows(fields.get("actions"), len(target)),
            simulator.control_dt,
            LIMITS["max_chunk_s"],
        )
        each = round((dt := _number(fields, "dt", step, 0, most)) / step)
        _require(each and abs(each * step - dt) <= 1e-9, f"dt must be a whole multiple of {step}")
        _require(len(given) * each <= round(most / step), f"a chunk may last {most} s")
        is_linear = _choice(fields, "interpolate", "linear", ("linear", "hold")) == "linear"

        rows = given.clip(-1, 1).astype(np.float32)
        outside = np.argwhere(np.abs(given) > 1).tolist()
        clipped = [
            {"row": r, "index": i, "reason": "outside [-1, 1]"}
            for r, i in outside[:_MOST_CLIPS_NAMED]
        ]
        if each > 1 and is_linear:
            before = np.vstack([target, rows[:-1]]).astype(np.float64)[:, None]
            shares = (np.arange(1, each + 1) / each)[:, None]
            actions = (before + (rows[:, None] - before) * shares).reshape(-1, len(target))
        else:
            actions = rows.repeat(each, axis=0)
        return cls(actions.astype(np.float32), each, clipped, len(outside))


def _rows(given: object, width: int) -> NDArray[Any]:
    try:
        rows = np.atleast_2d(np.asarray(given))
    except ValueError:
        raise RefusalError(400, "the rows of actions differ in length") from None
    is_shaped = rows.ndim == 2 and len(rows) and rows.shape[1] == width and rows.dtype.kind in "fiu"
    _require(is_shaped, f"actions must be one or more rows of {width} numbers")
    _require(np.isfinite(rows).all(), "actions must be finite")
    return rows.astype(np.float64)
