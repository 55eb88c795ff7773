"""The dashboard in a real terminal, and `ale report`, on many stored episodes and 16 live ones."""

import os
import pty
import random
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from appliance.host.state import VARIABLE
from appliance.runs.live import read_live
from tests.bench.table import duration, row, stopwatch
from tests.synthetic import Records, identity

ALE = Path(sys.executable).with_name("ale")
TRIVIAL = Path(__file__).parents[1] / "fixtures/trivial"
PER_RUN = 500
LIVE = 16
KEYS = [
    ("2", b"episodes \xc2\xb7"),
    *[("j", b"/lab.")] * 20,
    ("\x1b[6~", b"/lab."),
    ("s", "▲".encode()),
]
KEYS += [("S", "▼".encode()), ("f", b"/ live"), ("f", b"/ unscored"), ("1", b"runs \xc2\xb7")]


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process = descriptor, psutil.Process(process.pid)

    def until(self, wanted, seconds=30):
        seen, deadline = b"", time.monotonic() + seconds
        while wanted is None or wanted not in seen:
            if not select.select([self._descriptor], [], [], max(deadline - time.monotonic(), 0))[
                0
            ]:
                assert wanted is None, f"{wanted} never came"
                return
            seen = seen[-100:] + os.read(self._descriptor, 1 << 16)
            if b"\x1b[c" in seen:  # it asks what the terminal can do
                seen = seen.replace(b"\x1b[c", b"")
                os.write(self._descriptor, b"\x1b[?62c")

    def answer(self, key, wanted):
        self.until(None, 0.15)
        os.write(self._descriptor, key.encode())
        return stopwatch(lambda: self.until(wanted))[0]


@contextmanager
def dashboard(folder, env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 132))
    env = env | {"TERM": "xterm-256color"}
    with subprocess.Popen(
        [ALE, "tui"], cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    ) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def at_most(measure, seconds, target):
    row(measure, duration(seconds), "", "", duration(target), seconds <= target)


def _timed(folder, env, *arguments):
    return stopwatch(
        lambda: subprocess.run(
            [ALE, *arguments], cwd=folder, env=env, capture_output=True, check=True
        )
    )[0]


def _stored(folder, env, count, scale):
    name = f"{count:,} episodes"
    row(f"Index {name}, once", duration(_timed(folder, env, "status")), "", "")
    starts = []
    for _ in range(3):
        with dashboard(folder, env) as terminal:
            starts.append(stopwatch(lambda: terminal.until(b"run-0"))[0])
            terminal.until(None, 1)
            answers = [terminal.answer(*key) for key in KEYS]
    at_most(f"Dashboard usable, {name}", median(starts), scale)
    at_most(f"A key, {name}", median(answers), 0.05 * scale)
    at_most(f"The slowest of the keys, {name}", max(answers), 0.05 * scale)
    at_most(
        f"`ale report`, {name}", median(_timed(folder, env, "report") for _ in range(3)), 5 * scale
    )


def _watching(folder, env):
    (folder / "agent.sh").write_text("while sleep 1; do date; done")
    manifest = shutil.copytree(TRIVIAL, folder / "small") / "task.toml"
    manifest.write_text(manifest.read_text().replace("2048", "1024\nstorage_mb = 256"))
    run = (
        "run",
        "small",
        "--agent",
        "script:agent.sh",
        "-n",
        str(LIVE),
        "--run-id",
        "live",
        "--detach",
    )
    _timed(folder, env, *run)
    try:
        while (
            sum(each.phase == "agent" for each in read_live(folder / "runs/live").episodes) < LIVE
        ):
            time.sleep(1)
        with dashboard(folder, env) as terminal:
            terminal.until(b"running")
            terminal.answer("2", b"trivial")
            terminal.until(None, 3)
            terminal.process.cpu_percent()
            terminal.until(None, 20)
            share = terminal.process.cpu_percent()
    finally:
        os.kill(read_live(folder / "runs/live").pid, signal.SIGKILL)
    row(f"Watching {LIVE} live episodes", f"{share:.1f}% of a core", "", "", "10%", share < 10)


def measure(state, options):
    env, draw = os.environ | {VARIABLE: str(state.root)}, random.Random(1)
    (state.root / "settings.toml").write_text(
        f"snapshot_quota_mb = 2048\nmax_cpus = 64\nmax_memory_mb = {LIVE * 4096}\n"
    )
    tasks = [
        identity(f"lab/task-{n}", platform=f"p{n % 11}", stage=f"s{n % 7}") for n in range(150)
    ]
    with TemporaryDirectory(dir=state.root.parent) as scratch:
        folder, made = Path(scratch), 0
        records = Records(folder / "runs", state.root)
        for arguments in (["--help"], ["lint", str(TRIVIAL)]):
            at_most(
                f"`ale {arguments[0]}`",
                median(_timed(folder, env, *arguments) for _ in range(9)),
                0.3,
            )
        for count in options.episodes:
            for n in range(made, count):
                reward = draw.choice([0, 0.5, 1, None])
                status, model = (
                    "env_error" if reward is None else "completed",
                    f"model-{n // PER_RUN % 12}",
                )
                records.add(
                    tasks[n % 150], reward, run=f"run-{n // PER_RUN:04}", model=model, status=status
                )
            os.sync()
            _stored(folder, env, count, max(count / 10_000, 1))
            if not made:
                _watching(folder, env)
            made = count
