"""Steer a run from another process, or start one that outlives this process."""

import base64
import json
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from appliance.documents import Record
from appliance.errors import AleError, RefusedError
from appliance.records.stored import Stored
from appliance.runs import manifest
from appliance.runs.live import read_live

Action = Literal[
    "hold", "release", "pause", "resume", "cancel", "retry", "screen", "shell", "view", "control"
]

_ANSWER_SEC = 150
_ALE = (sys.executable, "-P", "-m", "appliance")


class Request(Record):
    action: Action
    episode: str = ""
    key: str = ""
    """For a shell: the visitor's public key."""


def call(run: Path, request: Request) -> socket.socket:
    """A connection on which the request has been sent."""
    if not (live := read_live(run)):
        raise RefusedError(f"{run.name} is not a running run; `ale status` lists them")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_ANSWER_SEC)
        connection.connect(str(live.socket))
        connection.sendall(f"{request.model_dump_json()}\n".encode())
    except OSError as error:
        connection.close()
        raise RefusedError(f"{run.name} cannot be steered from here: {error}") from None
    return connection


def read_answer(connection: socket.socket, buffering: int = -1) -> dict[str, str]:
    with connection.makefile("rb", buffering) as answers:
        answer: dict[str, str] = json.loads(answers.readline() or '{"error": "the run has ended"}')
    if "error" in answer:
        raise RefusedError(answer["error"])
    return answer


def steer(run: Path, action: Action, episode: str = "") -> dict[str, str]:
    if action == "retry" and not read_live(run):
        if Stored(run / episode).result.rewards:
            raise RefusedError(
                "it has a score, so it cannot be retried; regrade it if that is wrong"
            )
        resume(run, "--only", episode)
        return {}
    with call(run, Request(action=action, episode=episode)) as connection:
        return read_answer(connection)


def screen(run: Path, episode: str) -> bytes:
    return base64.b64decode(steer(run, "screen", episode)["png"])


def resume(run: Path, *options: str) -> None:
    if not manifest.read_manifest(run):
        raise RefusedError(f"{run} has no {manifest.FILE}, so it cannot be resumed")
    ale("run", str(run), "--detach", *options)


def command(*arguments: str) -> list[str]:
    return [*_ALE, *arguments]


def ale(*arguments: str) -> str:
    """Run the command line's verb, in a process that a closed terminal does not end."""
    done = subprocess.run(
        command(*arguments),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if done.returncode and not done.stdout.startswith("{"):  # a result says for itself how it went
        said = (
            done.stderr.rpartition("ale: ")[2]
            if "ale: " in done.stderr
            else done.stdout or done.stderr
        )
        raise AleError(said.strip())
    return done.stdout


def detach(run: Path, options: Sequence[str]) -> None:
    """Resume a run in the background. This returns once it is under way, or has ended."""
    with (run / manifest.LOG).open("ab") as log:
        start = log.tell()
        process = subprocess.Popen(
            command("run", str(run.resolve()), *options),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    while process.poll() is None and not ((live := read_live(run)) and live.pid == process.pid):
        time.sleep(0.02)
    if process.returncode not in (None, 0, 2):
        raise AleError(
            (run / manifest.LOG)
            .read_bytes()[start:]
            .decode(errors="replace")
            .strip()
            .removeprefix("ale: ")
        )
