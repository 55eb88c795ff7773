"""Linting a tree of Harbor tasks, and building a second task on a base, beside buildah alone."""

import asyncio
import os
import secrets
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from appliance.host import site
from appliance.imaging.buildah import Buildah, tag
from appliance.imaging.library import Library
from appliance.text import megabytes
from tests.bench.table import duration, row, stopwatch
from tests.conftest import Ale
from tests.harbor.tasks import FIXTURES, changed

TASKS = 3000
BASE = "python:3.12-slim"
# Each starts with a line of its own, so that no step is ever cached.
DOCKERFILES = {
    "files only": "WORKDIR /app\nCOPY . .\nRUN chmod +x data",
    "apt and pip": """\
RUN apt-get update && apt-get install --yes curl jq && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir pytest==8.4.1 numpy==2.4.6
WORKDIR /app
COPY . .""",
}


def _lint(ale):
    kinds = [fixture.name for fixture in FIXTURES.iterdir() if fixture.name != "container"]
    for number in range(TASKS):
        files = {f"environment/data/{name}.txt": "data" for name in range(number % 12)}
        changed(ale.cwd / f"tree/{number % 20}/task-{number}", files, kinds[number % len(kinds)])
    seconds = median(stopwatch(lambda: ale("lint", "tree"))[0] for _ in range(3))
    row(f"`ale lint` of {TASKS:,} tasks", duration(seconds), "", "", "5 s", seconds < 5)


def _dockerfile(base, steps):
    return f"FROM {base}\nENV ONCE={secrets.token_hex()}\n{steps}\n"


def _ours(ale, steps):
    files = {"environment/Dockerfile": _dockerfile(BASE, steps), "environment/data": "data"}
    task = changed(ale.cwd / secrets.token_hex(4), files)
    seconds, (image,) = stopwatch(lambda: ale.json("image", "build", task, "--stand-ins"))
    return seconds, image


def _buildah_alone(state, base, steps):
    trust = [f"--env={name}={path}" for name, path in site.CA_VARIABLES.items()]
    trust += [f"--volume=/etc/ssl/certs/ca-certificates.crt:{site.CA_IN_GUEST}:ro"]
    with state.workspace.directory() as context:
        (context / "Dockerfile").write_text(_dockerfile(tag(base), steps))
        (context / "data").write_text("data")
        command = ("buildah", "build", "--layers", "--network=host", *trust, os.curdir)
        return stopwatch(lambda: asyncio.run(Buildah(state).unshare(*command, out=context)))[0]


def measure(state, options):
    with TemporaryDirectory() as folder:
        ale = Ale(Path(folder), state.root)
        _lint(ale)
        (digest,) = _ours(ale, "")[1]["bases"].values()
        base = next(image for image in Library(state) if image.record.digest == digest)
        for name, steps in DOCKERFILES.items():
            pairs = [(_ours(ale, steps), _buildah_alone(state, base.key, steps)) for _ in range(5)]
            ours, theirs = median(p[0][0] for p in pairs), median(p[1] for p in pairs)
            ratio, size = ours / theirs, pairs[0][0][1]["size_bytes"]
            times = duration(ours), duration(theirs), f"{ratio:.2f}x as long"
            row(f"A second task: {name}", *times, "1.5x", ratio <= 1.5)
            row("Its disk; its base's", megabytes(size), megabytes(base.size_bytes), "")
