"""Make listening sockets inside a QEMU's own network namespace, and hand them to the controller.

The host's own Python runs this, as the account that owns that namespace, so it uses only the
standard library. Its arguments are QEMU's process id and the ports; its input is a socket.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

_OWNER_OF_NAMESPACE = 0xB701
_NEW_ROUTE, _CREATE_OR_REPLACE = 24, 0x505
_DNS = 53


def _enter(pid: str) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):  # noqa: PTH116
        sys.exit("QEMU has no network namespace of its own")
    for namespace in (fcntl.ioctl(network, _OWNER_OF_NAMESPACE), network):
        if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
            sys.exit(f"setns: {os.strerror(ctypes.get_errno())}")


def _claim_every_address() -> None:
    """`ip route replace local 0.0.0.0/0 dev lo`"""
    route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, 255, 3, 254, 2, 0)
    route += struct.pack("HHI", 8, 4, socket.if_nametoindex("lo"))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(route), _NEW_ROUTE, _CREATE_OR_REPLACE) + route)
        if error := struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            sys.exit(f"no route could be added: {os.strerror(-error)}")


if __name__ == "__main__":
    _enter(sys.argv[1])
    _claim_every_address()
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("", _DNS))
    made = [names, *(socket.create_server(("", int(port))) for port in sys.argv[2:])]
    socket.send_fds(socket.socket(fileno=0), [b"!"], [each.fileno() for each in made])
