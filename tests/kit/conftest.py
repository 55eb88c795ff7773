import json
import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

KIT = Path(__file__).parents[2] / "tasks/kit"


class Bench:
    """A grader and a submission, graded in a process of their own as the verify stage does."""

    def __init__(self, folder):
        self.folder = folder
        self.stage = folder / "tests"
        self.submission = folder / "home/submission"
        self.stage.mkdir()
        self.submission.mkdir(parents=True)
        self.anchor = {"metric": "mean_quality", "value": 1.0}
        self.rules = {}
        self.grader = ""

    def submit(self, source):
        (self.submission / "main.py").write_text(textwrap.dedent(source))
        self.submit_shell(f"exec {shlex.quote(sys.executable)} -S main.py")

    def submit_shell(self, script):
        (self.submission / "run.sh").write_text(script + "\n")

    def run(self, **variables):
        (self.stage / "anchor.json").write_text(json.dumps(self.anchor))
        (self.stage / "grader_config.json").write_text(json.dumps(self.rules))
        (self.stage / "verify.py").write_text(textwrap.dedent(self.grader))
        environment = {
            "PATH": os.defpath,
            "PYTHONPATH": str(KIT),
            "ALE_HOME": str(self.submission.parent),
            "ALE_STAGE_DIR": str(self.stage),
            "ROBOTICS_GRADER_VERDICT_PATH": str(self.folder / "verdict.json"),
            **variables,
        }
        return subprocess.run(
            [sys.executable, "-S", "verify.py"],
            cwd=self.stage,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def grade(self, **variables):
        """The verdict's reward, diagnostic and metrics, in one dict."""
        finished = self.run(**variables)
        assert (finished.returncode, finished.stderr) == (0, "")
        verdict = json.loads((self.folder / "verdict.json").read_text())
        diagnostic = {"diagnostic": verdict.get("diagnostic", "")}
        return verdict["rewards"] | verdict["metrics"] | diagnostic


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
