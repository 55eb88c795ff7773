"""Lists of hosts, as tasks and policies write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator

Address = IPv4Address | IPv6Address

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_WITH_PORT = re.compile(r"(?:\[(?P<six>.+)\]|(?P<host>[^:]+)):(?P<port>\d{1,5})")


def parse_host(text: str) -> str | Address:
    """An address, or a name in its one spelling. Raises ValueError if it is neither."""
    with suppress(ValueError):
        return ip_address(text)
    with suppress(UnicodeError):
        name = text.removesuffix(".").encode("idna").decode().lower()
        if _NAME.fullmatch(name):
            return name
    raise ValueError(f"{text!r:.300} is not a host's name or address")


@dataclass(frozen=True)
class HostPattern:
    """A name, `*.name` for all below it, an address or a range; with a port, only that port."""

    hosts: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        text, port = entry.strip(), None
        if parts := _WITH_PORT.fullmatch(text):
            text, port = parts["six"] or parts["host"], int(parts["port"])
        with suppress(ValueError):
            return cls(ip_network(text), port)
        with suppress(ValueError):
            name = parse_host(text.removeprefix("*."))
            if isinstance(name, str):
                return cls(f"*.{name}" if text.startswith("*.") else name, port)
        raise ValueError(
            f"{entry!r} is not a host; write a name, *.name, an address or a range, "
            "with no scheme or path"
        )

    def covers(self, host: str | Address, port: int | None) -> bool:
        if port and self.port not in (None, port):
            return False
        if not isinstance(self.hosts, str):
            return not isinstance(host, str) and host in self.hosts
        if self.hosts.startswith("*."):
            return isinstance(host, str) and host.endswith(self.hosts[1:])
        return host == self.hosts


class HostList:
    def __init__(self, entries: Iterable[str]) -> None:
        self._patterns = [HostPattern.parse(entry) for entry in entries]

    @property
    def has_loopback(self) -> bool:
        return any(not isinstance(p.hosts, str) and p.hosts.is_loopback for p in self._patterns)

    def covers(self, host: str | Address, port: int | None) -> bool:
        return any(pattern.covers(host, port) for pattern in self._patterns)


def _checked(entry: str) -> str:
    HostPattern.parse(entry)
    return entry.strip().lower()


HostEntry = Annotated[str, AfterValidator(_checked)]
