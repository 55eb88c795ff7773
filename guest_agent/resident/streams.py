"""One stream of the channel, for a thread that blocks on it."""

import io
import json
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from guest_agent import wire
from guest_agent.wire import Frame, Kind

BLOCK = 64 << 10


class Port(Protocol):
    """As `loader.py` opens it."""

    def read(self) -> bytes: ...

    def write(self, data: bytes) -> None: ...


class Link:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.streams: dict[int, Stream] = {}
        self._turn = threading.Lock()

    def send(self, kind: Kind, number: int, payload: bytes = b"") -> None:
        with self._turn:
            self.port.write(bytes(Frame(kind, number, payload)))


class Stream(io.RawIOBase):
    """As a file, it reads what the host sends and writes standard output."""

    def __init__(self, link: Link, number: int) -> None:
        link.streams[number] = self
        self.link = link
        self.number = number
        self.code = 0
        self.is_killed = False
        self._stop: Callable[[], object] | None = None
        self._changed = threading.Condition()
        self._credit = wire.WINDOW
        self._is_metered = True
        self._arrived: deque[bytes] = deque()
        self._has_all = False
        self._taken = 0

    def handle(self, kind: Kind, payload: bytes) -> None:
        with self._changed:
            if kind is Kind.CREDIT:
                self._credit += int.from_bytes(payload)
            elif kind is Kind.STDIN:
                self._arrived.append(payload)
            else:
                self._has_all = True
                self.is_killed |= kind is Kind.KILL
            self._changed.notify_all()
            stop = self._stop
        if kind is Kind.KILL and stop:
            stop()

    def on_kill(self, stop: Callable[[], object]) -> None:
        """It is called at once if the host has been quicker."""
        with self._changed:
            self._stop, is_late = stop, self.is_killed
        if is_late:
            stop()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._changed:
            self._changed.wait_for(lambda: self._arrived or self._has_all)
            if self.is_killed or not self._arrived:
                return 0
            data = self._arrived.popleft()
            if rest := data[len(buffer) :]:
                self._arrived.appendleft(rest)
        count = len(data) - len(rest)
        buffer[:count] = data[:count]
        self._taken += count
        if self._taken >= wire.INPUT_WINDOW // 4:
            self.link.send(Kind.CREDIT, self.number, self._taken.to_bytes(4))
            self._taken = 0
        return count

    def write(self, data: Any) -> int:
        if self.is_killed:
            raise InterruptedByHostError
        self.send(Kind.STDOUT, block := bytes(data[:BLOCK]))
        return len(block)

    def send(self, kind: Kind, block: bytes) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._credit > 0 or self.is_killed or not self._is_metered
            )
            self._credit -= len(block)
        self.link.send(kind, self.number, block)

    def stop_waiting(self) -> None:
        """For credit or for input: its process has ended, and only its pipes' contents are left."""
        with self._changed:
            self._is_metered, self._has_all = False, True
            self._changed.notify_all()

    def end(self, result: dict[str, object]) -> None:
        del self.link.streams[self.number]
        self.link.send(Kind.END, self.number, json.dumps({"code": self.code, **result}).encode())


class InterruptedByHostError(Exception):
    """No OSError, which a walk over files would take for one file's."""


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread
