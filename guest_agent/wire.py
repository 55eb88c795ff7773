"""The channel's frames, as both ends read and write them.

A stream is one job, listener or connection. The host starts it with a JSON request; the guest
sends its output and ends it with a JSON result. The guest may have at most WINDOW bytes of a
stream's output unacknowledged (and, when a job exits, what its pipes still hold), and the host
INPUT_WINDOW of its input, so one loud stream cannot fill either's memory or stall another.

The guest starts a stream only with ACCEPT, for a connection to one of the host's listeners.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

VERSION = 3
PORT = "org.ale.agent"
MAX_PAYLOAD = 256 << 10
WINDOW = 1 << 20
INPUT_WINDOW = 512 << 10
MAX_STREAMS = 256
FIRST_ACCEPTED = 1 << 31
LOOPBACK = "127.0.0.1"
SUBNET = "172.18.0"
RESOLVER = f"{SUBNET}.1"
REPORT_FD = 3
SSH_TOOLS = "/dev/.ssh"
SFTP_SERVER = f"{SSH_TOOLS}/sftp-server"
BUNDLE = "/opt/ale-harness"
LOADER = b"ALE loader 1\n"
"""What an imported image says each time that it starts. See `installer/loader.py`."""

_HEADER = struct.Struct(">BII")


class Kind(IntEnum):
    START = 1
    CREDIT = 2
    KILL = 3
    PING = 4
    STDOUT = 5
    STDERR = 6
    END = 7
    PONG = 8
    STDIN = 9
    EOF = 10
    READY = 11
    ACCEPT = 12
    DETACH = 13


class Frame(NamedTuple):
    kind: Kind
    stream: int
    payload: bytes = b""

    def __bytes__(self) -> bytes:
        _require_size(len(self.payload))
        return _HEADER.pack(self.kind, self.stream, len(self.payload)) + self.payload


class Decoder:
    """Turns bytes, split anywhere, into frames. Raises ValueError on anything else."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[Frame]:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            number, stream, length = _HEADER.unpack_from(self._buffer)
            kind = Kind(number)
            _require_size(length)
            end = _HEADER.size + length
            if len(self._buffer) < end:
                return
            payload = bytes(memoryview(self._buffer)[_HEADER.size : end])
            del self._buffer[:end]
            yield Frame(kind, stream, payload)


class Packets:
    """Turns bytes, split anywhere, into IPv4 packets. Raises ValueError on anything else."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while len(self._buffer) >= 20:
            if self._buffer[0] >> 4 != 4 or (length := int.from_bytes(self._buffer[2:4])) < 20:
                raise ValueError("not an IPv4 packet")
            if len(self._buffer) < length:
                return
            packet = bytes(memoryview(self._buffer)[:length])
            del self._buffer[:length]
            yield packet


def _require_size(length: int) -> None:
    if length > MAX_PAYLOAD:
        raise ValueError(f"a frame of {length} bytes is over the limit of {MAX_PAYLOAD}")
