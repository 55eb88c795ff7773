"""Serve the channel: start jobs, and pass their output on as the host grants credit."""

import json
import os
import select
import time
from collections.abc import Callable
from functools import partial

from guest_agent import operations, wire
from guest_agent.jobs import Job, attempt
from guest_agent.taskroot import TaskRoot
from guest_agent.wire import Frame, Kind

_READ_SIZE = 64 << 10


class Server:
    """One thread, because it forks."""

    def __init__(self, port: int, root: TaskRoot) -> None:
        self._port = port
        self._root = root
        self._decoder = wire.Decoder()
        self._jobs: dict[int, Job] = {}
        self._poll = select.poll()
        self._watched: dict[int, Callable[[], None]] = {}
        self._watch(port, self._receive)

    def serve(self) -> None:
        while True:
            ready = [(fd, self._watched[fd]) for fd, _ in self._poll.poll()]
            for fd, handle in ready:
                if self._watched.get(fd) is handle:  # an earlier one may have closed it
                    handle()

    def _watch(self, fd: int, handle: Callable[[], None]) -> None:
        self._watched[fd] = handle
        self._poll.register(fd, select.POLLIN)

    def _unwatch(self, fd: int) -> None:
        if self._watched.pop(fd, None):
            self._poll.unregister(fd)

    def _send(self, kind: Kind, stream: int, payload: bytes = b"") -> None:
        data = memoryview(bytes(Frame(kind, stream, payload)))
        while data:
            data = data[os.write(self._port, data) :]

    def _receive(self) -> None:
        data = os.read(self._port, _READ_SIZE)
        if not data:
            time.sleep(0.01)  # the port reads as ended until the host connects
        for kind, stream, payload in self._decoder.feed(data):
            job = self._jobs.get(stream)
            if kind is Kind.PING:
                self._send(Kind.PONG, stream)
            elif kind is Kind.START:
                self._start(stream, **json.loads(payload))
            elif job and kind is Kind.KILL:
                job.kill()
            elif job and kind is Kind.CREDIT:
                job.credit += int.from_bytes(payload)
                self._follow(job)

    def _start(self, stream: int, operation: str, arguments: dict[str, object]) -> None:
        work = partial(operations.BY_NAME[operation], self._root, **arguments)
        if operation == "wake":  # it changes this process, and a fork would slow every provision
            self._end(stream, {"code": 0, **attempt(work)})
            return
        try:
            self._jobs[stream] = job = Job(stream, work)
        except OSError as error:
            self._end(stream, {"code": 1, "error": f"cannot start a process: {error}"})
            return
        self._watch(job.exited, partial(self._finish, job))
        self._follow(job)

    def _follow(self, job: Job) -> None:
        """Read a job's output only while it has credit; a full pipe then holds it back."""
        for pipe in job.outputs:
            if job.credit <= 0:
                self._unwatch(pipe)
            elif pipe not in self._watched:
                self._watch(pipe, partial(self._forward, job, pipe))

    def _forward(self, job: Job, pipe: int) -> None:
        if data := os.read(pipe, min(_READ_SIZE, job.credit)):
            job.credit -= len(data)
            self._send(job.outputs[pipe], job.stream, data)
            self._follow(job)
        else:
            del job.outputs[pipe]
            self._close(pipe)

    def _finish(self, job: Job) -> None:
        for pipe, kind in job.outputs.items():
            rest = job.unread(pipe)
            for start in range(0, len(rest), _READ_SIZE):
                self._send(kind, job.stream, rest[start : start + _READ_SIZE])
            self._watch(pipe, partial(self._discard, pipe))
        self._unwatch(job.exited)
        del self._jobs[job.stream]
        self._end(job.stream, job.reap())
        job.group.release()

    def _discard(self, pipe: int) -> None:
        """A daemon that inherited the pipe must neither block on it nor die of it."""
        if not os.read(pipe, _READ_SIZE):
            self._close(pipe)

    def _close(self, pipe: int) -> None:
        self._unwatch(pipe)
        os.close(pipe)

    def _end(self, stream: int, result: dict[str, object]) -> None:
        self._send(Kind.END, stream, json.dumps(result).encode())
