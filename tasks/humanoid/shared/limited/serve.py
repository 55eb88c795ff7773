"""Serve one task's robot. It runs in a machine of its own."""

import json
import os
from pathlib import Path

from hb_scoring.robot import Robot
from robot_service.server import serve
from robot_service.trial import Terms

setting = os.environ.get
bar = json.loads(Path("anchor.json").read_text("utf-8-sig"))["value"]
terms = Terms(Path("instruction.md").read_text("utf-8-sig"), int(setting("RCB_RESET_BUDGET") or 0))
robot = Robot(os.environ["RCB_TASK"], bar, has_depth=setting("RCB_OBS_DEPTH") == "1")
folder, port = Path(setting("RCB_DATA", "/data")), int(setting("RCB_PORT", 8000))
serve(robot, terms, folder, port, is_shown=bool(setting("ALE_EPISODE_ID")))
