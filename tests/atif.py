"""Harbor's own models of a trajectory, which need only pydantic out of all that Harbor needs."""

import importlib
import subprocess
import sys
from functools import cache
from pathlib import Path

from appliance.host import locks

HARBOR = "harbor==0.32.0"


@cache
def _models():
    folder = Path(sys.prefix, HARBOR.replace("==", "-"))
    with locks.exclusive(folder.parent):
        if not folder.exists():
            options = ["--quiet", "--no-deps", "--no-compile", "--ignore-requires-python"]
            subprocess.run(
                [sys.executable, "-m", "pip", "install", *options, "--target", folder, HARBOR],
                check=True,
            )
    sys.path.append(str(folder))
    return importlib.import_module("harbor.models.trajectories")


def parse(text):
    """Raises unless it is valid ATIF."""
    return _models().Trajectory.model_validate_json(text)
