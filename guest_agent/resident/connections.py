"""TCP between the guest's loopback and the host."""

import itertools
import socket
import threading
from contextlib import suppress
from functools import partial

from guest_agent import wire
from guest_agent.resident.streams import BLOCK, Stream, in_background
from guest_agent.wire import Kind

_BACKLOG = 1024
_CONNECT_SEC = 5
_numbers = itertools.count(wire.FIRST_ACCEPTED)
_room = threading.Semaphore(wire.MAX_STREAMS)


def listen(stream: Stream, port: int) -> None:
    listening = socket.create_server((wire.LOOPBACK, port), backlog=_BACKLOG)

    def stop() -> None:
        """The port is free when this returns, for the next phase to take."""
        _shut(listening, socket.SHUT_RDWR)
        listening.close()

    stream.on_kill(stop)
    stream.link.send(Kind.READY, stream.number)
    while not stream.is_killed:
        _room.acquire()
        try:
            accepted, _ = listening.accept()
        except OSError:
            _room.release()
            continue
        connection = Stream(stream.link, next(_numbers))
        stream.link.send(Kind.ACCEPT, connection.number, stream.number.to_bytes(4))
        in_background(_serve, connection, accepted)


def connect(stream: Stream, address: str, port: int) -> None:
    connected = socket.create_connection((address, port), _CONNECT_SEC)
    stream.link.send(Kind.READY, stream.number)
    _carry(stream, connected)


def _serve(stream: Stream, accepted: socket.socket) -> None:
    try:
        _carry(stream, accepted)
    finally:
        stream.end({})
        _room.release()


def _carry(stream: Stream, connected: socket.socket) -> None:
    def inwards() -> None:
        try:
            while data := stream.read(BLOCK):
                connected.sendall(data)
            connected.shutdown(socket.SHUT_WR)
        except OSError:
            _shut(connected, socket.SHUT_RDWR)

    with connected:
        connected.settimeout(None)
        stream.on_kill(partial(_shut, connected, socket.SHUT_RDWR))
        writer = in_background(inwards)
        with suppress(OSError):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not stream.is_killed and (data := connected.recv(BLOCK)):
                stream.send(Kind.STDOUT, data)
        stream.link.send(Kind.EOF, stream.number)
        writer.join()


def _shut(connected: socket.socket, how: int) -> None:
    with suppress(OSError):
        connected.shutdown(how)
