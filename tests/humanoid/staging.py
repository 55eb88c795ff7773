"""HumanoidBench's grader and service, staged as in their machines and run natively."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from appliance import shipped
from appliance.episode.verdict import read_verdict
from appliance.runs.assets import fetch
from appliance.taskspec.load import load_task

DATA = shipped.ROOT.parent / "shared/data/humanoidbench"
TASKS = shipped.TASKS / "humanoid"
NINE = ("stair", "hurdle", "balance_hard", "highbar_simple", "powerlift", "package", "room")
NINE += ("truck", "bookshelf_simple")
GRADE = "import sys, pathlib, hb_scoring.grading as g; g.grade(*sys.argv[1:3], pathlib.Path('out'))"


def staged(name, part, folder, bar=None):
    """The state directory is that of the environment."""
    fetch([TASKS / name], DATA)
    load_task(TASKS / name).files.under(part).copy_to(folder)
    if bar is not None:
        (folder / "anchor.json").write_text(json.dumps({"value": bar}))
    return folder


def variables(task, **more):
    own = {"RCB_TASK": task, "MUJOCO_GL": "osmesa", "OPENBLAS_NUM_THREADS": "1"}
    return {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1", **own, **more}


def grade(task, mode, evidence, folder, bar=None):
    tests = staged(f"{task}_{mode}", "tests", folder / "tests", bar)
    shutil.copytree(shipped.ALE_VERIFY, tests / "ale_verify", dirs_exist_ok=True)
    (tests / "out").mkdir(exist_ok=True)
    command = [sys.executable, "-c", GRADE, mode, evidence]
    subprocess.run(command, cwd=tests, env=variables(task), check=True, timeout=120)
    return read_verdict(tests / "out")


@contextmanager
def service(task, folder, bar=None, **settings):
    """Its URL and its process. The journal is in `folder / "data"`."""
    home = staged(f"{task}_limited", "services/sim/files", folder / "srv", bar)
    (ready := Path(folder, "data/ready")).unlink(missing_ok=True)
    env = variables(task, RCB_DATA=str(ready.parent), RCB_PORT="0", **settings)
    with subprocess.Popen([sys.executable, "serve.py"], cwd=home, env=env) as process:
        try:
            while not (ready.exists() and (port := ready.read_text())):
                assert process.poll() is None
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()
