"""Run one of this repository's own tasks on the host, with no machine, to tune and measure it.

python -m tests.native TASK -n 20
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from appliance.taskspec.load import load_task


class NativeTask:
    def __init__(self, task_dir, scratch_dir):
        self.folder = Path(scratch_dir) / "task"
        self.home = Path(scratch_dir) / "home"
        self.submission = self.home / "submission"
        load_task(Path(task_dir)).files.copy_to(self.folder)
        self.submission.mkdir(parents=True)
        payload = self.folder / "environment/setup/payload"
        if payload.is_dir():
            shutil.copytree(payload, self.home, dirs_exist_ok=True)

    def solve(self):
        self._run("solution", "solve.sh")

    def grade(self):
        verdict = self.folder.parent / "verdict.json"
        verdict.unlink(missing_ok=True)
        self._run("tests", "test.sh", ROBOTICS_GRADER_VERDICT_PATH=str(verdict))
        return json.loads(verdict.read_text())

    def _run(self, stage, script, **variables):
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "HOME": str(self.home),
            "ALE_HOME": str(self.home),
            "ALE_STAGE_DIR": str(self.folder / stage),
            "OPENBLAS_NUM_THREADS": "1",
            **variables,
        }
        subprocess.run(["bash", script], cwd=self.folder / stage, env=environment, check=True)


def main():
    parser = argparse.ArgumentParser(description="The spread of a reference solution's metric.")
    parser.add_argument("task", type=Path)
    parser.add_argument("-n", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        task = NativeTask(arguments.task, scratch)
        anchor = json.loads((task.folder / "tests/anchor.json").read_text())
        task.solve()
        started = time.monotonic()
        values = [task.grade()["metrics"][anchor["metric"]] for _ in range(arguments.n)]
    print(
        f"{anchor['metric']}: n {len(values)}, mean {statistics.mean(values):.5g}, "
        f"sd {statistics.pstdev(values):.3g}, min {min(values):.5g}, max {max(values):.5g}; "
        f"{(time.monotonic() - started) / len(values):.1f} s a run"
    )


if __name__ == "__main__":
    main()
