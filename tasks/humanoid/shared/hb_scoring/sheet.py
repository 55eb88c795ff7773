"""`python -m hb_scoring.sheet TASK POSES.npy SHEET.png`: a contact sheet of an episode."""

import sys
from contextlib import closing

import mujoco
import numpy as np
from PIL import Image, ImageDraw
from rcb_hb import scenes
from rcb_hb.cameras import Cameras
from rcb_hb.physics import CONTROL_DT, Physics

COLUMNS, ROWS, SIZE = 4, 2, 256

physics, poses = Physics(sys.argv[1]), np.load(sys.argv[2])
steps = np.unique(np.linspace(0, len(poses) - 1, COLUMNS * ROWS).round().astype(int)).tolist()
sheet = Image.new("RGB", (SIZE * min(len(steps), COLUMNS), SIZE * -(-len(steps) // COLUMNS)))
with closing(Cameras(physics.model, SIZE, SIZE)) as cameras:
    for place, step in enumerate(steps):
        physics.data.qpos[:] = poses[step]
        mujoco.mj_forward(physics.model, physics.data)
        frame = Image.fromarray(cameras.picture(physics.data, scenes.tracking_camera(physics.task)))
        ImageDraw.Draw(frame).text(
            (6, 4), f"{step * CONTROL_DT:.2f} s", stroke_width=2, stroke_fill=0
        )
        sheet.paste(frame, (SIZE * (place % COLUMNS), SIZE * (place // COLUMNS)))
sheet.save(sys.argv[3])
