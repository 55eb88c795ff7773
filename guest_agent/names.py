"""DNS for a machine that has an interface. Each name gets a made-up address that stands for it."""

import socket
import struct
from typing import NamedTuple, Self

_FIRST, _COUNT = 0xC612_0001, (1 << 17) - 2  # 198.18.0.0/15, which no real host has
_A, _NO_SUCH_NAME = 1, 3
_ANSWER_WITH_RECURSION = 0x8180
_HEADER = 12


class Directory:
    def __init__(self) -> None:
        self._addresses: dict[str, bytes] = {}
        self._names: dict[str, str] = {}

    def address_for(self, name: str) -> bytes | None:
        if name not in self._addresses and len(self._addresses) < _COUNT:
            self._addresses[name] = address = (_FIRST + len(self._addresses)).to_bytes(4)
            self._names[socket.inet_ntoa(address)] = name
        return self._addresses.get(name)

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)


class Query(NamedTuple):
    message: bytes
    name: str

    @classmethod
    def parse(cls, message: bytes) -> Self | None:
        message, labels, at = message[:504], [], _HEADER
        while at < len(message) and (length := message[at]):
            labels.append(message[at + 1 : (at := at + 1 + length)])
        if len(message) < at + 5:
            return None
        return cls(message[: at + 5], b".".join(labels).lower().decode("latin-1"))

    @property
    def wants_address(self) -> bool:
        return int.from_bytes(self.message[-4:-2]) == _A

    def answer(self, address: bytes | None) -> bytes:
        flags = _ANSWER_WITH_RECURSION | (_NO_SUCH_NAME * (self.wants_address and not address))
        message = self.message[:2] + struct.pack(">HHH4x", flags, 1, bool(address))
        message += self.message[_HEADER:]
        if address:
            message += struct.pack(">HHHIH4s", 0xC000 | _HEADER, _A, 1, 0, 4, address)
        return message


class Packet(NamedTuple):
    """A query, as it came over IP."""

    ends: bytes
    """The addresses of its source and its destination."""
    port: int
    query: Query

    @classmethod
    def parse(cls, packet: bytes) -> Self | None:
        datagram = packet[4 * (packet[0] & 15) :]
        if packet[9] != socket.IPPROTO_UDP or int.from_bytes(datagram[2:4]) != 53:
            return None
        query = Query.parse(datagram[8:])
        return cls(packet[12:20], int.from_bytes(datagram[:2]), query) if query else None

    def answer(self, address: bytes | None) -> bytes:
        message = self.query.answer(address)
        datagram = struct.pack(">HHH2x", 53, self.port, 8 + len(message)) + message
        start = struct.pack(">BxH4xBB", 0x45, 20 + len(datagram), 64, socket.IPPROTO_UDP)
        ends = self.ends[4:] + self.ends[:4]
        checksum = -int.from_bytes(start + ends) % 0xFFFF
        return start + checksum.to_bytes(2) + ends + datagram
