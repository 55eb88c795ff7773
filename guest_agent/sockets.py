"""TCP between the guest's loopback and the host: a machine's only way to any network."""

import itertools
import os
import socket
from contextlib import suppress

from guest_agent import streams, wire
from guest_agent.link import Link
from guest_agent.streams import Stream
from guest_agent.wire import Kind

_BACKLOG = 1024
_CONNECT_SEC = 2
NUMBERS = itertools.count(wire.FIRST_ACCEPTED)


class Connection(Stream):
    def __init__(self, link: Link, number: int, connected: socket.socket) -> None:
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connected
        # Each direction has a descriptor of its own, to be watched and closed by itself.
        reading, writing = os.dup(connected.fileno()), os.dup(connected.fileno())
        super().__init__(link, number, {reading: Kind.STDOUT}, writing)

    def kill(self) -> None:
        for fd in list(self.outputs):
            super().close_output(fd)
        super().close_input()
        self._shut(socket.SHUT_RDWR)

    def lose_input(self) -> None:
        self.kill()

    def close_output(self, fd: int) -> None:
        super().close_output(fd)
        self.link.send(Kind.EOF, self.number)
        self._shut(socket.SHUT_RD)

    def close_input(self) -> None:
        super().close_input()
        self._shut(socket.SHUT_WR)

    def _shut(self, direction: int) -> None:
        with suppress(OSError):
            self._socket.shutdown(direction)
        if not self.outputs and self.input is None:
            self._socket.close()
            self.end({"code": 0})
            for listener in Listener.all:
                listener.accept_again()


class Listener(Stream):
    all: set["Listener"] = set()

    def __init__(self, link: Link, number: int, listening: socket.socket) -> None:
        self._socket = listening
        super().__init__(link, number, {}, None)
        Listener.all.add(self)
        self.accept_again()

    def accept_again(self) -> None:
        self.link.watch(self._socket.fileno(), self._accept)

    def kill(self) -> None:
        Listener.all.remove(self)
        self.link.unwatch(self._socket.fileno())
        self.stop_listening()
        self._socket.close()
        self.end({"code": 0})

    def stop_listening(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)  # a job that has just forked still holds it

    def offer(self, stream: Stream) -> None:
        self.link.send(Kind.ACCEPT, stream.number, self.number.to_bytes(4))

    def greet(self, connection: Stream, accepted: socket.socket) -> None:
        """Send what the host must know before a connection's own bytes."""

    def _accept(self) -> None:
        if len(streams.OPEN) >= wire.MAX_STREAMS:  # the backlog holds the rest until one closes
            self.link.unwatch(self._socket.fileno())
            return
        with suppress(OSError):
            accepted, _ = self._socket.accept()
            self.offer(connection := Connection(self.link, next(NUMBERS), accepted))
            self.greet(connection, accepted)


def make_listener(port: int) -> socket.socket:
    listening = socket.create_server((wire.LOOPBACK, port), backlog=_BACKLOG)
    listening.setblocking(False)
    return listening


def listen(link: Link, number: int, port: int) -> None:
    Listener(link, number, make_listener(port))
    link.send(Kind.READY, number)


def connect(link: Link, number: int, address: str, port: int) -> None:
    connected = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    connected.settimeout(_CONNECT_SEC)
    connected.connect((address, port))
    Connection(link, number, connected)
    link.send(Kind.READY, number)
