"""RCB1: a JSON header and blobs in one body, as the robot service and its client exchange them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

MAGIC = b"RCB1"
MEDIA_TYPE = "application/x-rcb1"


class Video(NamedTuple):
    mp4: bytes
    fps: float
    n: int


def pack(meta: Mapping[str, Any], parts: Mapping[str, Any]) -> bytes:
    """A part is an array, a Video or bytes."""
    described, blobs = [], []
    for name, part in parts.items():
        about: dict[str, Any] = {"kind": "bytes"}
        if isinstance(part, np.ndarray):
            about = {"kind": "array", "dtype": str(part.dtype), "shape": part.shape}
            part = part.tobytes()
        elif isinstance(part, Video):
            about, part = {"kind": "mp4", "fps": part.fps, "n": part.n}, part.mp4
        described.append({"name": name, "len": len(part), **about})
        blobs.append(part)
    header = json.dumps({"v": 1, "meta": meta, "parts": described}).encode()
    return b"".join([MAGIC, len(header).to_bytes(4, "little"), header, *blobs])


def unpack(body: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """Arrays come as arrays and JSON as values; the rest as bytes. Raises ValueError."""
    at = 8 + int.from_bytes(body[4:8], "little")
    try:
        header, parts = json.loads(body[8:at]), {}
        for part in header["parts"]:
            blob, at = body[at : at + part["len"]], at + part["len"]
            if part["len"] != len(blob):
                raise ValueError("a part is cut short")
            parts[part["name"]] = _value(part, blob)
        if body[:4] != MAGIC or not isinstance(header["meta"], dict):
            raise ValueError("its header is wrong")
        return header["meta"], parts
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise ValueError(f"not an RCB1 frame: {error}") from None


def _value(part: dict[str, Any], blob: bytes) -> Any:
    if part["kind"] == "array":
        if (dtype := np.dtype(str(part["dtype"]))).kind not in "fiu":
            raise ValueError("an array holds numbers only")
        return np.frombuffer(blob, dtype).reshape(part["shape"])
    return json.loads(blob) if part["kind"] == "json" else blob
