"""On the controller's PYTHONPATH, this takes the place of DNS: no look-up leaves the host.

A name leads to loopback if TEST_HOSTS lists it. One in TEST_LATE_HOSTS fails its first look-up.
"""

import os
import socket

_real = socket.getaddrinfo
_known = {"localhost", *os.environ.get("TEST_HOSTS", "").split()}
_late = set(os.environ.get("TEST_LATE_HOSTS", "").split())


def _getaddrinfo(host, *arguments, **options):
    if host in _known or host.startswith("127."):
        return _real(host if host.startswith("127.") else "127.0.0.1", *arguments, **options)
    if host in _late:
        _known.add(host)
    raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")


socket.getaddrinfo = _getaddrinfo
