"""Connect to a host that a machine may reach: directly, or through the site's proxy."""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote

import h11

from appliance.host import site
from appliance.host.pipes import BUFFER_BYTES, SocketPipe
from appliance.network.reach import Reach
from appliance.taskspec.hosts import Address

_CONNECT_SEC = 10
_PROXY_SEC = 60


@dataclass(frozen=True)
class Line:
    """An open connection."""

    pipe: SocketPipe
    to: str
    """The address that it leads to; or the name, if the site's proxy looked that up."""
    proxy_headers: list[tuple[bytes, bytes]] | None = None
    """Set if it ends at the site's proxy, which wants these and the whole URL."""


async def open_socket(host: str, port: int, tls: bool = False) -> SocketPipe:
    async with asyncio.timeout(_CONNECT_SEC):
        opening = asyncio.open_connection(host, port, ssl=tls or None, limit=BUFFER_BYTES)
        return SocketPipe(*await opening)


def authority(host: str | Address, port: int) -> str:
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


@dataclass(frozen=True)
class Dialer:
    """`proxy_gets_names` if the site's proxy is trusted to look up a name a second time."""

    reach: Reach
    proxy_gets_names: bool = False
    connect: Callable[[str, int, bool], Awaitable[SocketPipe]] = open_socket

    async def dial(self, host: str | Address, port: int, *, tunnel: bool) -> Line:
        """Raises DeniedError or OSError. Without `tunnel`, the line is for one HTTP request."""
        self.reach.require_listed(host, port)
        if not (proxy := site.proxy_for("https" if tunnel else "http", str(host))):
            addresses = await self.reach.addresses(host, port)
            return await _first(addresses, lambda address: self.connect(address, port, False))
        if not (self.proxy_gets_names or self.reach.lab_hosts.covers(host, port)):
            return await self._by_address(proxy, host, port)
        with suppress(socket.gaierror):  # behind a proxy, a host often has no DNS for the outside
            await self.reach.addresses(host, port)
        if tunnel:
            return Line(await self._tunnel(proxy, str(host), port), str(host))
        return Line(await self._to_proxy(proxy), str(host), _credentials(proxy))

    async def look_up(self, host: str | Address) -> None:
        """Raises DeniedError or OSError if no port of the host could be dialled."""
        self.reach.require_listed(host, None)
        if not self.is_left_to_proxy(host):
            await self.reach.addresses(host, None)

    def is_left_to_proxy(self, host: str | Address) -> bool:
        is_named = self.proxy_gets_names or self.reach.lab_hosts.covers(host, None)
        return is_named and any(site.proxy_for(scheme, str(host)) for scheme in ("http", "https"))

    async def _by_address(self, proxy: SplitResult, host: str | Address, port: int) -> Line:
        try:
            addresses = await self.reach.addresses(host, port)
            return await _first(addresses, lambda address: self._tunnel(proxy, address, port))
        except OSError as error:
            raise ConnectionError(
                f"{error}; if the site's proxy must be given names and itself refuses private "
                "addresses, set network.trust_site_proxy in the policy"
            ) from None

    async def _to_proxy(self, proxy: SplitResult) -> SocketPipe:
        if proxy.scheme not in ("http", "https") or not proxy.hostname:
            raise ConnectionError("the site's proxy must be an http:// or https:// URL")
        tls = proxy.scheme == "https"
        return await self.connect(proxy.hostname, proxy.port or (443 if tls else 80), tls)

    async def _tunnel(self, proxy: SplitResult, host: str, port: int) -> SocketPipe:
        pipe, target = await self._to_proxy(proxy), authority(host, port).encode()
        try:
            async with asyncio.timeout(_PROXY_SEC):
                state = h11.Connection(h11.CLIENT)
                headers = [(b"Host", target), *_credentials(proxy)]
                await pipe.write(
                    state.send(h11.Request(method="CONNECT", target=target, headers=headers))
                )
                state.receive_data(await pipe.read_through(b"\r\n\r\n"))
            answer = state.next_event()
            if not (isinstance(answer, h11.Response) and answer.status_code < 300):
                status = getattr(answer, "status_code", "nothing")
                raise ConnectionRefusedError(f"the site's proxy answered {status}")
        except BaseException as error:
            pipe.close()
            if isinstance(error, h11.ProtocolError):
                raise ConnectionError(f"the site's proxy does not speak HTTP: {error}") from None
            raise
        return pipe


async def _first(
    addresses: Sequence[Address], connect: Callable[[str], Awaitable[SocketPipe]]
) -> Line:
    *others, last = map(str, addresses[:4])
    for address in others:
        try:
            return Line(await connect(address), address)
        except OSError:
            continue
    return Line(await connect(last), last)


def _credentials(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    if proxy.username is None:
        return []
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + b64encode(pair.encode()))]
