"""Whether a machine may reach a host: decided on its name, and then on its addresses."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from appliance.taskspec.hosts import Address, HostList
from appliance.taskspec.model import Network

# Python's own lists lack these, or gained them in a patch release.
_NOT_PUBLIC = [
    ip_network("168.63.129.16/32"),  # Azure's host agent
    ip_network("192.0.0.0/24"),
    ip_network("192.88.99.0/24"),
    ip_network("2001::/23"),
]
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


class DeniedError(Exception):
    """The policy does not let the machine go there."""


class UnlistedError(DeniedError):
    """The task's own rule does not."""


async def resolve(name: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def own_addresses() -> set[Address]:
    import psutil

    return {
        ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


def is_public(address: Address) -> bool:
    """On the internet, and not this host."""
    address = _unwrapped(address)
    if isinstance(address, IPv6Address) and address not in _UNICAST:
        return False
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special and address not in own_addresses()


def _unwrapped(address: Address) -> Address:
    """An IPv6 address may be only an IPv4 one in disguise."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or IPv6Address(address.packed)


@dataclass(frozen=True)
class Reach:
    """One phase's rule. `lab_hosts` are the private hosts that the operator has named."""

    network: Network
    lab_hosts: HostList
    resolver: Callable[[str], Awaitable[Sequence[Address]]] = resolve

    def require_listed(self, host: str | Address, port: int | None) -> None:
        """Comes before any look-up, which could itself carry data out."""
        if self.network.mode == "no-network":
            raise UnlistedError("this phase has no network")
        listed = HostList(self.network.allowed_hosts).covers(host, port)
        if self.network.mode == "allowlist" and not listed:
            raise UnlistedError("the host is not in the task's allowed_hosts")

    async def addresses(self, host: str | Address, port: int | None) -> list[Address]:
        """Those to connect to. The name is never looked up again, so it cannot change sides."""
        found = await self.resolver(host) if isinstance(host, str) else [host]
        if not (allowed := list(self._allowed(host, port, found))):
            raise DeniedError(
                "the host is private, link-local or the appliance itself; "
                "an operator can name it with --allow-host"
            )
        return allowed

    def _allowed(
        self, host: str | Address, port: int | None, found: Sequence[Address]
    ) -> Iterator[Address]:
        is_named = self.lab_hosts.covers(host, port)
        for address in found:
            if is_named or self.lab_hosts.covers(address, port) or is_public(address):
                yield address
