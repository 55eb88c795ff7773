"""The real `harbor` package, in an environment of its own: it needs Python 3.12."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from appliance import digests, shipped
from appliance.host import locks

HERE = Path(__file__).parent
LOCK = HERE / "requirements.lock"
PYTHON = shipped.IMAGES / "stand-ins/python/install_python.py"
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


@cache
def _programs():
    prefix = Path(sys.prefix, f"harbor-{digests.short(digests.of_file(LOCK))}")
    with locks.exclusive(prefix.parent):
        if not (prefix / "bin/harbor").exists():
            subprocess.run([sys.executable, PYTHON, "3.12", prefix], check=True)
            uv = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*uv, "--python", prefix / "bin/python", "-r", LOCK], check=True)
    return prefix / "bin"


def run(program, *arguments, home):
    env = {"PATH": os.defpath, "HOME": str(home), **QUIET}
    return subprocess.check_output(
        [_programs() / program, *arguments], env=env, cwd=home, text=True
    )


def describe(folders, home):
    """How Harbor reads each task; None for one that it refuses."""
    return json.loads(run("python", "-I", HERE / "describe.py", *folders, home=home))
