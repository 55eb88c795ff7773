"""Have the kernel hand one listener every TCP connection that is meant for another host.

It takes a BPF program of the kind `sk_lookup`, which needs no module and occupies no port.
"""

import os
import socket
import struct

from guest_agent import kernel

_MAP_CREATE, _MAP_UPDATE, _PROGRAM_LOAD, _LINK_CREATE = 0, 2, 5, 28
_SOCKET_MAP, _LOOKUP_PROGRAM, _AT_LOOKUP = 15, 30, 36

# Opcodes, the kernel's helpers, and places in `struct bpf_sk_lookup`.
_COPY, _SET, _ADD, _AND, _LOAD, _STORE, _SET_WIDE = 0xBF, 0xB7, 0x07, 0x57, 0x61, 0x62, 0x18
_IF_ZERO, _IF_EQUAL, _UNLESS_EQUAL, _CALL, _EXIT = 0x15, 0x16, 0x56, 0x85, 0x95
_FIND, _RELEASE, _ASSIGN = 1, 86, 124
_FAMILY, _DESTINATION = 8, 40
_FRAME, _A_MAP, _PASS = 10, 1, 1


def divert(listener: socket.socket, own_address: str) -> None:
    """For as long as the machine lives."""
    sockets = kernel.bpf(_MAP_CREATE, "IIII", _SOCKET_MAP, 4, 8, 1)
    kernel.bpf(_MAP_UPDATE, "IQQ", sockets, bytes(4), struct.pack("Q", listener.fileno()))
    code = _program(sockets, own_address)
    fields = (_LOOKUP_PROGRAM, len(code) // 8, code, b"Apache-2.0", _AT_LOOKUP)
    program = kernel.bpf(_PROGRAM_LOAD, "IIQQ44xI", *fields)
    kernel.bpf(_LINK_CREATE, "III", program, os.open("/proc/self/ns/net", os.O_RDONLY), _AT_LOOKUP)


def _program(sockets: int, own_address: str) -> bytes:
    """A row is an opcode, two registers, an offset and a constant. Every jump is to the end."""
    (own,) = struct.unpack("i", socket.inet_aton(own_address))
    rows = [
        (_COPY, 6, 1, 0, 0),
        (_LOAD, 2, 6, _FAMILY, 0),
        (_UNLESS_EQUAL, 2, 0, None, socket.AF_INET),
        (_LOAD, 2, 6, _DESTINATION, 0),
        (_IF_EQUAL, 2, 0, None, own),
        (_AND, 2, 0, 0, 0xFF),
        (_IF_EQUAL, 2, 0, None, 127),
        # listener = sockets[0]
        (_STORE, _FRAME, 0, -4, 0),
        (_SET_WIDE, 1, _A_MAP, 0, sockets),
        (0, 0, 0, 0, 0),
        (_COPY, 2, _FRAME, 0, 0),
        (_ADD, 2, 0, 0, -4),
        (_CALL, 0, 0, 0, _FIND),
        (_IF_ZERO, 0, 0, None, 0),
        # assign(lookup, listener, 0), and release(listener)
        (_COPY, 7, 0, 0, 0),
        (_COPY, 1, 6, 0, 0),
        (_COPY, 2, 7, 0, 0),
        (_SET, 3, 0, 0, 0),
        (_CALL, 0, 0, 0, _ASSIGN),
        (_COPY, 1, 7, 0, 0),
        (_CALL, 0, 0, 0, _RELEASE),
    ]
    end = [(_SET, 0, 0, 0, _PASS), (_EXIT, 0, 0, 0, 0)]
    return b"".join(
        struct.pack("BBhi", code, to | of << 4, len(rows) - at - 1 if by is None else by, constant)
        for at, (code, to, of, by, constant) in enumerate([*rows, *end])
    )
