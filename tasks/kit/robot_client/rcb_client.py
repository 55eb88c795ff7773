"""The robot, over the protocol eai-standard/2.1.

    from rcb_client import Robot

    robot = Robot()
    spec = robot.spec()                    # servos, joints, links, cameras, limits, and the task
    seen = robot.get_obs()                 # free: no time passes
    seen.save("look")                      # pictures and readings, as files
    result = robot.submit("joint_position", rows, dt=0.1)
    print(result.done, result.meta["reason"], result.proprio[-1])

A row holds a target for each servo, from -1 (its lowest angle) to 1 (its highest), in the order of
spec()["action_types"]["joint_position"]["layout"]. So 0 is the middle of a range, not 0 rad. Values
outside are clipped, and reported in meta["clipped"]. A row lasts `dt`, a whole number of control
steps. With interpolate="linear" the targets move there from the row before, across calls too, and
with "hold" they jump. Before the first row every target is 0 rad, which is not the starting pose.

Simulated time passes only in `submit`, and in `get_obs` with `seconds`, which holds the targets.
Once the episode is over, meta["reason"] is "success", "failed" or "error", and `submit` raises
EpisodeOver. Nothing tells the reward. A bad request raises ValueError, and no time passes.

`cameras` is a list of names, by default all. Pictures take longer than the physics does, so a fast
loop gives cameras="none". `video` is "mp4", "frames", "both" or "none". `proprio` has a row, under
spec()["proprio_layout"], at the call's start, at each of `video_fps`, and at its end.
"""

import http.client
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import rcb1

Cameras = Sequence[str] | str | None

_PROTOCOLS = ("eai-standard/2.", "rcb-limited/2.")
_RETRY_SEC = 2


class EpisodeOver(RuntimeError):  # noqa: N818 (the protocol's own name)
    """The episode or the trial has ended, or no reset is left."""


class Result:
    """`last`, `frames`, `video` and `depth` are by camera."""

    def __init__(self, meta: dict[str, Any], parts: dict[str, Any]) -> None:
        self.meta, self.done, self.proprio = meta, bool(meta["done"]), parts["proprio"]
        self.last, self.frames, self.video, self.depth = (
            {n.removeprefix(kind): part for n, part in parts.items() if n.startswith(kind)}
            for kind in ("last/", "frames/", "video/", "depth/")
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        from PIL import Image

        def place(name: str) -> Path:
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            return path

        place("meta.json").write_text(json.dumps(self.meta, indent=2))
        np.save(place("proprio.npy"), self.proprio)
        for camera, picture in self.last.items():
            Image.fromarray(picture).save(place(f"last/{camera}.jpg"), quality=92)
        for camera, pictures in self.frames.items():
            for number, picture in enumerate(pictures):
                Image.fromarray(picture).save(place(f"frames/{camera}/{number:03}.jpg"), quality=92)
        for camera, mp4 in self.video.items():
            place(f"{camera}.mp4").write_bytes(mp4)
        for camera, metres in self.depth.items():
            np.save(place(f"depth_{camera}.npy"), metres)


class Robot:
    def __init__(self, base: str | None = None, timeout: float = 600) -> None:
        """It waits for the service for up to `timeout` seconds, and as long for each answer."""
        self._timeout, deadline = timeout, time.monotonic() + timeout
        named = base or os.environ.get("SIM_URL")
        while not self._find([named] if named else ["http://sim:8000", "http://localhost:8000"]):
            if time.monotonic() > deadline:
                raise RuntimeError("the robot's service does not answer")
            time.sleep(_RETRY_SEC)
        if not self._spec["protocol"].startswith(_PROTOCOLS):
            raise RuntimeError(f"the service speaks {self._spec['protocol']}")

    def spec(self) -> dict[str, Any]:
        return self._spec

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self._call("GET", "/status"))
        return status

    def get_obs(
        self,
        cameras: Cameras = None,
        seconds: float = 0.0,
        video_fps: float = 10,
        include_depth: bool = False,
        video: str = "frames",
    ) -> Result:
        view = {"cameras": cameras, "video_fps": video_fps, "include_depth": include_depth}
        return self._post("/observe", {**view, "video": video, "seconds": seconds})

    def submit(
        self,
        action_type: str,
        actions: Any,
        dt: float | None = None,
        interpolate: str = "linear",
        cameras: Cameras = None,
        video_fps: float = 10,
        video: str = "mp4",
        include_depth: bool = False,
        note: str = "",
    ) -> Result:
        """It returns early if the episode ends."""
        view = {"cameras": cameras, "video_fps": video_fps, "include_depth": include_depth}
        how = {"type": action_type, "dt": dt, "interpolate": interpolate, "note": note}
        rows = np.atleast_2d(np.asarray(actions, dtype=np.float64))
        return self._post("/submit", {**view, **how, "video": video}, actions=rows)

    def reset(self, cameras: Cameras = None, include_depth: bool = False) -> Result:
        """Back to the same start, if spec()["budget"]["reset"] allows. Only the last one counts."""
        return self._post("/reset", {"cameras": cameras, "include_depth": include_depth})

    def _find(self, bases: list[str]) -> bool:
        for self._base in bases:
            try:
                self._spec: dict[str, Any] = json.loads(self._call("GET", "/spec"))
                return True
            except RuntimeError:
                continue
        return False

    def _post(self, path: str, fields: dict[str, Any], **parts: Any) -> Result:
        return Result(*rcb1.unpack(self._call("POST", path, rcb1.pack(fields, parts))))

    def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        connection = http.client.HTTPConnection(urlsplit(self._base).netloc, timeout=self._timeout)
        try:
            # A body that is too large is refused unread, and the answer says so.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, body, {"Content-Type": rcb1.MEDIA_TYPE})
            status, answer = (response := connection.getresponse()).status, response.read()
        except (OSError, http.client.HTTPException) as error:
            advice = "if it is restarting, this call is lost; status() will tell where it resumed"
            raise RuntimeError(f"the service did not answer ({error}); {advice}") from None
        finally:
            connection.close()
        if status == http.HTTPStatus.OK:
            return answer
        kind = {400: ValueError, 413: ValueError, 409: EpisodeOver}.get(status, RuntimeError)
        raise kind(f"{status}: {answer.decode(errors='replace')}")
