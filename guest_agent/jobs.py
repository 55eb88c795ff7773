"""A job: one operation in a forked process, with its output pipes and its process tree."""

import fcntl
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from guest_agent import wire
from guest_agent.groups import Group
from guest_agent.wire import Kind


def attempt(operation: Callable[[], object]) -> dict[str, object]:
    try:
        return {"value": operation()}
    except Exception as error:  # noqa: BLE001 (the host must learn of every failure)
        return {"error": ascii(str(error) or error)[1:-1][:2000]}


class Job:
    def __init__(self, stream: int, operation: Callable[[], object]) -> None:
        self.stream = stream
        self.credit = wire.WINDOW
        self.group = Group()
        (stdout, stderr, self._report), ends = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
        self.outputs = {stdout: Kind.STDOUT, stderr: Kind.STDERR}
        self._pid = os.fork()
        if not self._pid:
            self._work(operation, *ends)
        for end in ends:
            os.close(end)
        self.exited = os.pidfd_open(self._pid)

    def _work(self, operation: Callable[[], object], out: int, err: int, report: int) -> NoReturn:
        try:
            # From inside the task's root, an import would load the task's code.
            sys.meta_path.clear()
            os.dup2(out, 1)
            os.dup2(err, 2)
            os.setsid()
            self.group.join()
            os.write(report, json.dumps(attempt(operation)).encode())
        finally:
            os._exit(0)

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)  # it may not have joined its group yet
        self.group.kill()

    def unread(self, pipe: int) -> bytes:
        """What is in a pipe now. A daemon may hold it open, and keep writing, for ever."""
        os.set_blocking(pipe, False)
        try:
            return os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return b""

    def reap(self) -> dict[str, object]:
        _, status = os.waitpid(self._pid, 0)
        report = json.loads(self.unread(self._report) or b"{}")
        os.close(self._report)
        os.close(self.exited)
        return {"code": os.waitstatus_to_exitcode(status), **report}
