"""The guest's end of the channel, and the one loop that waits on it and on everything else."""

import os
import select
import time
from collections.abc import Callable, Iterator

from guest_agent import wire
from guest_agent.wire import Frame, Kind

_PAGE = 4096
_PAGES_AT_ONCE = 64


class Link:
    def __init__(self, port: int) -> None:
        os.set_blocking(port, False)
        self.port = port
        self._decoder = wire.Decoder()
        self._poll = select.poll()
        self._watched: dict[int, Callable[[], object]] = {}
        # The port gives at most a page to each read, but one call can make many reads.
        self._received = memoryview(bytearray(_PAGE * _PAGES_AT_ONCE))
        self._pages = [
            self._received[at : at + _PAGE] for at in range(0, len(self._received), _PAGE)
        ]

    def run(self) -> None:
        while True:
            ready = [(fd, self._watched[fd]) for fd, _ in self._poll.poll()]
            for fd, handle in ready:
                if self._watched.get(fd) is handle:  # an earlier one may have closed it
                    handle()

    def watch(self, fd: int, handle: Callable[[], object], event: int = select.POLLIN) -> None:
        self._watched[fd] = handle
        self._poll.register(fd, event)

    def is_watching(self, fd: int) -> bool:
        return fd in self._watched

    def unwatch(self, fd: int) -> None:
        if self._watched.pop(fd, None):
            self._poll.unregister(fd)

    def close(self, fd: int) -> None:
        self.unwatch(fd)
        os.close(fd)

    def send(self, kind: Kind, stream: int, payload: bytes = b"") -> None:
        data = memoryview(bytes(Frame(kind, stream, payload)))
        while data:
            try:
                data = data[os.write(self.port, data) :]
            except BlockingIOError:
                select.select([], [self.port], [])

    def receive(self) -> Iterator[Frame]:
        try:
            count = os.readv(self.port, self._pages)
        except BlockingIOError:
            return
        if not count:
            time.sleep(0.01)  # the port reads as ended until the host connects
        yield from self._decoder.feed(self._received[:count])
