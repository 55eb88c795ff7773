"""A job: one operation in a forked process, with its pipes and its process tree."""

import fcntl
import json
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from guest_agent.groups import Group
from guest_agent.link import Link
from guest_agent.outcomes import attempt
from guest_agent.streams import READ_SIZE, Stream
from guest_agent.wire import REPORT_FD, Kind


class Job(Stream):
    def __init__(
        self, link: Link, number: int, operation: Callable[[], object], has_input: bool
    ) -> None:
        self._group = Group()
        (stdout, stderr, self._report), ends = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
        stdin, feed = os.pipe() if has_input else (0, None)
        self._pid = os.fork()
        if not self._pid:
            self._work(operation, stdin, *ends)
        for end in ends:
            os.close(end)
        if feed:
            os.close(stdin)
            os.set_blocking(feed, False)
        self._exited = os.pidfd_open(self._pid)
        link.watch(self._exited, self._finish)
        super().__init__(link, number, {stdout: Kind.STDOUT, stderr: Kind.STDERR}, feed)

    def _work(
        self, operation: Callable[[], object], stdin: int, out: int, err: int, report: int
    ) -> NoReturn:
        try:
            # From inside the task's root, an import would load the task's code.
            sys.meta_path.clear()
            for target, pipe in enumerate((stdin, out, err)):
                os.dup2(pipe, target)
            os.dup2(report, REPORT_FD, inheritable=False)
            os.setsid()
            self._group.join()
            os.write(REPORT_FD, json.dumps(attempt(operation)).encode())
        finally:
            os._exit(0)

    def handle(self, kind: Kind, payload: bytes) -> None:
        if kind is Kind.DETACH:  # it runs on, unheard
            self._release_pipes()
            self.link.watch(self._exited, self._wait)
            self.end({"code": 0})
        else:
            super().handle(kind, payload)

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)  # it may not have joined its group yet
        self._group.kill()

    def _finish(self) -> None:
        self._release_pipes()
        report = json.loads(_unread(self._report) or b"{}")
        self.end({"code": self._wait(), **report})

    def _release_pipes(self) -> None:
        for pipe, kind in self.outputs.items():
            rest = _unread(pipe)
            for start in range(0, len(rest), READ_SIZE):
                self.link.send(kind, self.number, rest[start : start + READ_SIZE])
            self.link.watch(pipe, partial(_discard, self.link, pipe))
        self.close_input()

    def _wait(self) -> int:
        self.link.close(self._exited)
        _, status = os.waitpid(self._pid, 0)
        os.close(self._report)
        self._group.release()
        return os.waitstatus_to_exitcode(status)


def _unread(pipe: int) -> bytes:
    """What is in a pipe now. A daemon may hold it open, and keep writing, for ever."""
    os.set_blocking(pipe, False)
    try:
        return os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
    except BlockingIOError:
        return b""


def _discard(link: Link, pipe: int) -> None:
    """A daemon that inherited the pipe must neither block on it nor die of it."""
    if not os.read(pipe, READ_SIZE):
        link.close(pipe)
