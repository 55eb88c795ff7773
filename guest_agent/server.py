"""Serve the channel: start what the host asks for, and pass its frames to their streams."""

import json
from functools import partial
from typing import Any

from guest_agent import interface, operations, sockets, streams
from guest_agent.jobs import Job
from guest_agent.link import Link
from guest_agent.outcomes import attempt
from guest_agent.taskroot import TaskRoot
from guest_agent.wire import Kind


class Server:
    """One thread, because it forks."""

    def __init__(self, port: int, root: TaskRoot) -> None:
        self._root = root
        self._link = Link(port)
        self._link.watch(port, self._receive)

    def serve(self) -> None:
        self._link.run()

    def _receive(self) -> None:
        for kind, number, payload in self._link.receive():
            if kind is Kind.PING:
                self._link.send(Kind.PONG, number)
            elif kind is Kind.START:
                try:
                    self._start(number, **json.loads(payload))
                except OSError as error:
                    streams.report_end(self._link, number, {"code": 1, "error": str(error)})
            elif stream := streams.OPEN.get(number):
                stream.handle(kind, payload)

    def _start(self, number: int, operation: str, arguments: dict[str, Any]) -> None:
        link = self._link
        if operation == "listen":
            sockets.listen(link, number, **arguments)
        elif operation == "connect":
            sockets.connect(link, number, **arguments)
        elif operation == "plug":
            interface.plug(link, number, **arguments)
        elif unforked := operations.UNFORKED.get(operation):
            done = attempt(partial(unforked, self._root, **arguments))
            streams.report_end(link, number, {"code": 0, **done})
        else:
            self._root.place_next_job(is_tasks=operation in ("run", "serve_ssh"))
            work = partial(operations.BY_NAME[operation], self._root, **arguments)
            Job(link, number, work, arguments.get("has_input", False))
