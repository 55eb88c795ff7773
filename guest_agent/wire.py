"""The channel's frames, as both ends read and write them.

A stream is one job. The host starts it with a JSON request; the guest sends its output and
ends it with a JSON result. The guest may have at most WINDOW bytes of a stream's output
unacknowledged (and, when the job exits, what its pipes still hold), so one loud job cannot fill
the host's memory or stall another.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
PORT = "org.ale.agent"
MAX_PAYLOAD = 256 << 10
WINDOW = 1 << 20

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

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            number, stream, length = _HEADER.unpack_from(self._buffer)
            kind = Kind(number)
            _require_size(length)
            end = _HEADER.size + length
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            yield Frame(kind, stream, payload)


def _require_size(length: int) -> None:
    if length > MAX_PAYLOAD:
        raise ValueError(f"a frame of {length} bytes is over the limit of {MAX_PAYLOAD}")
