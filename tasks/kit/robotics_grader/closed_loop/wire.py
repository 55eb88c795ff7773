"""Lines to and from a process that may never read, never answer or never stop answering."""

import os
import select
from subprocess import Popen

from .clock import out_of_time, seconds_until

MAX_LINE_BYTES = 1 << 20
MAX_BLANK_LINES = 100
_CHUNK_BYTES = 1 << 16


class SolverAborted(Exception):  # noqa: N818 (the benchmark's name)
    """The submission broke the protocol, which costs it the episode."""


class Wire:
    """An exchange that goes well takes three system calls: write, poll and read."""

    def __init__(self, process: Popen[bytes]) -> None:
        if process.stdin is None or process.stdout is None:
            raise ValueError("the process needs pipes for stdin and stdout")
        self._requests = process.stdin.fileno()
        self._replies = process.stdout.fileno()
        os.set_blocking(self._requests, False)
        self._writable = select.poll()
        self._writable.register(self._requests, select.POLLOUT)
        self._readable = select.poll()
        self._readable.register(self._replies, select.POLLIN)
        self._unread = bytearray()

    def send(self, line: bytes, deadline: float) -> None:
        unsent = line + b"\n"
        while unsent:
            try:
                unsent = unsent[os.write(self._requests, unsent) :]
            except BlockingIOError:
                _wait(self._writable, deadline, "did not read its input in time")
            except BrokenPipeError:
                raise SolverAborted("exited, or closed its input") from None

    def receive(self, deadline: float) -> bytes:
        """The next line that is not blank."""
        for _ in range(MAX_BLANK_LINES + 1):
            if line := self._next_line(deadline).strip():
                return line
        raise SolverAborted(f"wrote more than {MAX_BLANK_LINES} blank lines in a row")

    def _next_line(self, deadline: float) -> bytes:
        while (end := self._unread.find(b"\n", 0, MAX_LINE_BYTES + 1)) < 0:
            if len(self._unread) > MAX_LINE_BYTES:
                raise SolverAborted(f"wrote a line of more than {MAX_LINE_BYTES} bytes")
            _wait(self._readable, deadline, "did not answer in time")
            if not (chunk := os.read(self._replies, _CHUNK_BYTES)):
                raise SolverAborted("exited, or closed its output")
            self._unread += chunk
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line


def _wait(pipe: "select.poll", deadline: float, complaint: str) -> None:
    seconds = seconds_until(deadline)
    if not seconds or not pipe.poll(seconds * 1000):
        raise SolverAborted("used up the total time" if out_of_time() else complaint)
