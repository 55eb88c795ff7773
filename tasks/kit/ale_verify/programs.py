"""Running a command that may hang, flood or leave a daemon holding its output."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from .errors import EvidenceError
from .files import StrPath
from .limits import MAX_BYTES

_POLL_S = 0.02
_CHUNK_BYTES = 1 << 16


def run(argv: Sequence[StrPath], cwd: StrPath | None, timeout_s: float) -> tuple[int, str, str]:
    """The exit status, stdout and stderr."""
    if sys.platform == "win32":
        return _run_on_windows(argv, cwd, timeout_s)
    try:
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as problem:
        raise EvidenceError(f"cannot run {argv[0]}: {problem}") from None
    with process:
        try:
            stdout, stderr = _collect(process, time.monotonic() + timeout_s)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, stdout, stderr


def _run_on_windows(
    argv: Sequence[StrPath], cwd: StrPath | None, timeout_s: float
) -> tuple[int, str, str]:
    """Windows cannot wait on pipes, so the outputs go to files."""
    import tempfile

    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            done = subprocess.run(
                argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err, timeout=timeout_s
            )
        except subprocess.TimeoutExpired:
            raise EvidenceError("the command did not finish in time") from None
        except OSError as problem:
            raise EvidenceError(f"cannot run {argv[0]}: {problem}") from None
        if max(file.seek(0, os.SEEK_END) for file in (out, err)) > MAX_BYTES:
            raise EvidenceError(f"the command printed more than {MAX_BYTES} bytes")
        for file in (out, err):
            file.seek(0)
        stdout, stderr = (
            f.read().decode(errors="replace").replace("\r\n", "\n") for f in (out, err)
        )
        return done.returncode, stdout, stderr


def _collect(process: subprocess.Popen[bytes], deadline: float) -> list[str]:
    outputs = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
    with selectors.DefaultSelector() as selector:
        for pipe in outputs:
            selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_exited = process.poll() is not None
            ready = selector.select(0 if has_exited else _POLL_S)
            if has_exited and not ready:
                return [output.decode(errors="replace") for output in outputs.values()]
            for key, _ in ready:
                if not (chunk := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fd)
                outputs[key.fd] += chunk
                if len(outputs[key.fd]) > MAX_BYTES:
                    raise EvidenceError(f"the command printed more than {MAX_BYTES} bytes")
    raise EvidenceError("the command did not finish in time")
