"""The verdict of either mode. Each replay is a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ale_verify import EvidenceError, write
from hb_scoring.trajectory import read_actions

_SERVOS = {"powerlift": 61, "room": 61, "bookshelf_simple": 61}
_BARE_SERVOS, _MOST_STEPS = 19, 1000
_SHEET_SEC = 20

Verdict = dict[str, Any]


@dataclass(frozen=True)
class Grader:
    task: str
    bar: float
    work: Path

    @property
    def width(self) -> int:
        return _SERVOS.get(self.task, _BARE_SERVOS)

    def unlimited(self, path: str) -> Verdict:
        """The final return counts, and a second process must find the same."""
        try:
            actions = read_actions(path, self.task, self.width, _MOST_STEPS)
        except EvidenceError as problem:
            return self._verdict(self._replay(np.empty((0, self.width))), str(problem))
        first, second = self._replay(actions), self._replay(actions)
        return self._verdict(first, "" if first == second else "two replays ended differently")

    def limited(self, folder: Path) -> Verdict:
        """The service ends an episode as its return reaches the bar, and the replay must agree."""
        from robot_service import journal

        progress, actions = journal.last_episode(folder, self.width)
        found, problem = self._replay(actions), ""
        if progress.reason != "success":
            ended = f"ended as {progress.reason}" if progress.reason else "had not ended"
            problem = f"episode {progress.episode} {ended} after {len(actions)} steps"
        elif (found["state_sha"], found["steps"]) != (progress.state_sha, len(actions)):
            problem = "the replay ended in another state than the service did"
        return self._verdict(found, problem)

    def draw(self, sheet: Path) -> None:
        """Of the last replay. The verdict has been written, and nothing here can change it."""
        seconds = _SHEET_SEC * float(os.environ.get("ALE_TIME_FACTOR", 1))
        with suppress(subprocess.SubprocessError, OSError):
            self._run("sheet", self.work / "poses.npy", sheet, seconds=seconds)

    def _verdict(self, found: dict[str, Any], problem: str) -> Verdict:
        earned = found["return"]
        problem = problem or (
            f"the return, {earned:.1f}, is under the bar of {self.bar:g}"
            if earned < self.bar
            else ""
        )
        metrics = {
            "return": earned,
            "bar": self.bar,
            "ratio": earned / self.bar,
            "steps": found["steps"],
        }
        about = {"diagnostic": problem} if problem else {}
        return {
            "reward": int(not problem),
            "metrics": metrics,
            "state_sha": found["state_sha"],
            **about,
        }

    def _replay(self, actions: NDArray[Any]) -> dict[str, Any]:
        np.save(self.work / "actions.npy", actions)
        said = self._run("replay", self.work / "actions.npy", self.work / "poses.npy", gl="disable")
        found: dict[str, Any] = json.loads(said.splitlines()[-1])
        return found

    def _run(
        self, module: str, *files: Path, gl: str = "osmesa", seconds: float | None = None
    ) -> bytes:
        command = [
            sys.executable,
            "-B",
            "-s",
            "-m",
            f"hb_scoring.{module}",
            self.task,
            *map(str, files),
        ]
        return subprocess.check_output(command, env=os.environ | {"MUJOCO_GL": gl}, timeout=seconds)


def grade(mode: str, evidence: str, output: Path) -> None:
    """In the folder of the task's tests."""
    bar = json.loads(Path("anchor.json").read_text("utf-8-sig"))["value"]
    with tempfile.TemporaryDirectory() as work:
        grader = Grader(os.environ["RCB_TASK"], bar, Path(work))
        verdict = (
            grader.limited(Path(evidence)) if mode == "limited" else grader.unlimited(evidence)
        )
        write(verdict, directory=output)
        grader.draw(output / "replay.png")
