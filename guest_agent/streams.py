"""A stream's bytes, to and from the host. Neither side sends more than the other has room for."""

import json
import os
import select
from functools import partial

from guest_agent import wire
from guest_agent.link import Link
from guest_agent.wire import Kind

READ_SIZE = 64 << 10

OPEN: dict[int, "Stream"] = {}


def report_end(link: Link, number: int, result: dict[str, object]) -> None:
    link.send(Kind.END, number, json.dumps(result).encode())


class Stream:
    """Reads `outputs` for the host, and writes what the host sends to `input`."""

    def __init__(
        self, link: Link, number: int, outputs: dict[int, Kind], input: int | None
    ) -> None:
        OPEN[number] = self
        self.link = link
        self.number = number
        self.outputs = outputs
        self.input = input
        self.credit = wire.WINDOW
        self._unwritten = bytearray()
        self._written = 0
        self._input_has_ended = False
        self._follow()

    def handle(self, kind: Kind, payload: bytes) -> None:
        if kind is Kind.KILL:
            self.kill()
        elif kind is Kind.CREDIT:
            self.credit += int.from_bytes(payload)
            self._follow()
        elif self.input is not None:
            self._unwritten += payload
            self._input_has_ended = kind is Kind.EOF
            self._write(self.input)

    def kill(self) -> None:
        raise NotImplementedError

    def close_output(self, fd: int) -> None:
        del self.outputs[fd]
        self.link.close(fd)

    def close_input(self) -> None:
        if self.input is not None:
            self.link.close(self.input)
            self.input = None

    def lose_input(self) -> None:
        """Nothing reads it any more."""
        self.close_input()

    def end(self, result: dict[str, object]) -> None:
        del OPEN[self.number]
        report_end(self.link, self.number, result)

    def _follow(self) -> None:
        """Read only while there is credit; a full pipe then holds the writer back."""
        for fd in self.outputs:
            if self.credit <= 0:
                self.link.unwatch(fd)
            elif not self.link.is_watching(fd):
                self.link.watch(fd, partial(self._read, fd))

    def _read(self, fd: int) -> None:
        try:
            data = os.read(fd, min(READ_SIZE, self.credit))
        except BlockingIOError:
            return
        except OSError:
            self.kill()
            return
        if data:
            self.credit -= len(data)
            self.link.send(self.outputs[fd], self.number, data)
            self._follow()
        else:
            self.close_output(fd)

    def _write(self, fd: int) -> None:
        try:
            count = os.write(fd, self._unwritten) if self._unwritten else 0
        except BlockingIOError:
            count = 0
        except OSError:
            self.lose_input()
            return
        del self._unwritten[:count]
        self._written += count
        if self._written >= wire.INPUT_WINDOW // 4:
            self.link.send(Kind.CREDIT, self.number, self._written.to_bytes(4))
            self._written = 0
        if self._unwritten:
            self.link.watch(fd, partial(self._write, fd), select.POLLOUT)
        elif self._input_has_ended:
            self.close_input()
        else:
            self.link.unwatch(fd)
