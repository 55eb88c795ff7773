"""Whose socket it is, by the control group in which it was made."""

import socket
import struct

_SOCK_DIAG, _BY_FAMILY, _DUMP = 4, 20, 0x301
_CGROUP_ID = 21
_HEADER, _DESCRIPTION = 16, 72
_UNFINISHED = 0xFFF & ~(1 << 6 | 1 << 10)  # every state but TIME_WAIT and LISTEN


def groups_at(protocol: int, port: int) -> list[int]:
    """The ids of the groups that have a socket on this local port."""
    found = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            wanted = struct.pack("BB2xI", family, protocol, _UNFINISHED)
            wanted += port.to_bytes(2).ljust(48, b"\0")
            kernel.send(struct.pack("IHH8x", _HEADER + len(wanted), _BY_FAMILY, _DUMP) + wanted)
            while (reply := kernel.recv(1 << 16))[4] == _BY_FAMILY:
                found += _groups_in(reply)
    return found


def _groups_in(reply: bytes) -> list[int]:
    found: list[int] = []
    start = 0
    while start < len(reply):
        at, end = start + _HEADER + _DESCRIPTION, start + struct.unpack_from("I", reply, start)[0]
        while at < end:
            length, kind = struct.unpack_from("HH", reply, at)
            if kind == _CGROUP_ID:
                found += struct.unpack_from("Q", reply, at + 4)
            at += length + 3 & ~3
        start = end
    return found
