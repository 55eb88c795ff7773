import os
from pathlib import Path

from hb_scoring.grading import grade

EVIDENCE = {"limited": "/data", "unlimited": f"{os.environ['ALE_HOME']}/output/trajectory.npz"}

grade(mode := os.environ["RCB_MODE"], EVIDENCE[mode], Path("/logs/verifier"))
