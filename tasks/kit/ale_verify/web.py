"""Fetching a page from a server that the agent runs on this machine."""

import ipaddress
import socket
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from .errors import ConfigurationError, EvidenceError
from .limits import MAX_BYTES

_CHUNK_BYTES = 1 << 16
_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}


def fetch(url: str, timeout_s: float) -> tuple[int, str]:
    """The status and body. No proxy is used and no redirect followed, so this stays local."""
    parts = urlsplit(url)
    if parts.scheme not in _CONNECTIONS or not _is_loopback(parts.hostname or ""):
        raise ConfigurationError(f"{url} is not an HTTP address on the loopback interface")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    deadline = time.monotonic() + timeout_s
    with closing(_CONNECTIONS[parts.scheme](parts.netloc, timeout=timeout_s)) as connection:
        try:
            connection.connect()
            status, body = _get(connection, target, deadline)
        except (OSError, HTTPException, ValueError) as problem:
            raise EvidenceError(f"{url}: {problem!r}") from None
    if time.monotonic() >= deadline:
        raise EvidenceError(f"{url} did not answer in time")
    if len(body) > MAX_BYTES:
        raise EvidenceError(f"{url} sent more than {MAX_BYTES} bytes")
    return status, body.decode(errors="replace")


def _get(connection: HTTPConnection, target: str, deadline: float) -> tuple[int, bytes]:
    # A socket's timeout restarts with every byte, so a trickle needs cutting off.
    watchdog = threading.Timer(deadline - time.monotonic(), _hang_up, [connection.sock])
    watchdog.start()
    try:
        connection.request("GET", target)
        with connection.getresponse() as response:
            body = bytearray()
            while len(body) <= MAX_BYTES and (chunk := response.read1(_CHUNK_BYTES)):
                body += chunk
            return response.status, bytes(body)
    finally:
        watchdog.cancel()


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
