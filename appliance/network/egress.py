"""The egress proxy: a machine's way to other hosts, for one phase. It logs every connection."""

import itertools
import secrets
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from urllib.parse import urlsplit

import h11

from appliance.host.pipes import Pipe, splice
from appliance.network import http
from appliance.network.attempts import Attempts, why
from appliance.network.dialing import Dialer, Line, authority
from appliance.network.reach import DeniedError
from appliance.records.events import Trace
from appliance.taskspec.hosts import Address, HostList, parse_host

PROXY_PORT = 742
"""In a machine. It is below 1024, so that no unprivileged process can take it between phases."""

_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"upgrade"}
_HOP_BY_HOP |= {b"expect", b"host", b"proxy-authenticate", b"proxy-authorization"}
_LOCAL = "localhost,.localhost,ale,127.0.0.1,0.0.0.0,::1"
_MOST_STRANGERS_LOGGED = 100
_numbers = itertools.count(1)


def proxy_variables(url: str, lab_hosts: HostList) -> dict[str, str]:
    # The rest of 127/8 is the machine's own too, unless the operator has a mirror there.
    local = _LOCAL if lab_hosts.has_loopback else f"{_LOCAL},127.0.0.0/8"
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": local}
    upper = {name.upper(): value for name, value in lower.items()}
    return lower | upper | {"NODE_USE_ENV_PROXY": "1"}


class Egress:
    """With a `token`, only those who were given the proxy's variables can use it."""

    def __init__(self, dialer: Dialer, trace: Trace, token: str | None = None) -> None:
        self.attempts = Attempts()
        self._dialer = dialer
        self._trace = trace
        self._user = f"ale:{token}" if token else None
        self._full_at = trace.size + trace.most_bytes  # an agent's flood must not stop its grader
        self._strangers = 0

    @property
    def is_open(self) -> bool:
        return self._dialer.reach.network.mode != "no-network"

    def variables(self, address: str) -> dict[str, str]:
        """What sends a stage's programs to this proxy, when it listens at `address`."""
        url = f"http://{self._user}@{address}" if self._user else f"http://{address}"
        return proxy_variables(url, self._dialer.reach.lab_hosts)

    async def serve(self, pipe: Pipe) -> None:
        await http.serve(pipe, self._handle)

    @asynccontextmanager
    async def open(self, name: str, port: int, *, tunnel: bool = True) -> AsyncIterator[Line]:
        """A logged connection, if the phase's rule allows it. Raises DeniedError or OSError."""
        host = parse_host(name)
        with self._attempt(host, port) as asked:
            line = await self._dialer.dial(host, port, tunnel=tunnel)
        self._trace.record("connection", **asked, decision="allowed", address=line.to)
        started = time.monotonic()
        with closing(line.pipe):
            try:
                yield line
            finally:
                self._trace.record(
                    "connection_closed",
                    connection=asked["connection"],
                    sent_bytes=line.pipe.sent,
                    received_bytes=line.pipe.received,
                    duration_ms=round(1000 * (time.monotonic() - started)),
                )

    async def look_up(self, name: str) -> None:
        """Raises DeniedError or OSError, and logs that, unless the host may be tried."""
        with self._attempt(host := parse_host(name), None):
            await self._dialer.look_up(host)

    async def carry(self, pipe: Pipe, name: str, port: int) -> None:
        """For a program that believes it is talking to the host itself."""

        async def relay(client: http.Peer, request: h11.Request) -> None:
            target = f"http://{name}".encode() + request.target
            own = h11.Request(method=request.method, target=target, headers=request.headers)
            await self._handle(client, own if request.target.startswith(b"/") else request)

        if port == 80 and self._dialer.is_left_to_proxy(parse_host(name)):
            await http.serve(pipe, relay)  # few proxies let that port be tunnelled
        else:
            async with self.open(name, port) as line:
                await splice(pipe, line.pipe)

    @contextmanager
    def _attempt(self, host: str | Address, port: int | None) -> Iterator[dict[str, object]]:
        if self._trace.size >= self._full_at:
            raise DeniedError("the log of connections has reached the policy's output.log_mb")
        asked = {"connection": next(_numbers), "host": str(host), "port": port}
        try:
            yield asked
        except (DeniedError, OSError) as error:
            decision = "denied" if isinstance(error, DeniedError) else "unreachable"
            self._trace.record("connection", **asked, decision=decision, reason=why(error))
            self.attempts.note(host, port, error)
            raise
        self.attempts.note(host, port)

    async def _handle(self, client: http.Peer, request: h11.Request) -> None:
        if not self._admits(request):
            challenge = {"proxy-authenticate": 'Basic realm="ale"'}
            await client.answer_in_words(407, "ale: this proxy is not yours", **challenge)
            return
        tunnel = request.method == b"CONNECT"
        try:
            url = urlsplit(("http://" if tunnel else "") + request.target.decode())
            if url.scheme != "http" or not url.hostname:
                raise ValueError("ask for an http:// URL, or CONNECT to a host and port")
            async with self.open(url.hostname, url.port or 80, tunnel=tunnel) as line:
                await (_tunnel if tunnel else _relay)(client, request, line)
        except ValueError as error:
            await client.answer_in_words(400, f"ale: {error}")
        except DeniedError as error:
            await client.answer_in_words(403, f"ale: denied: {error}")
        except OSError as error:
            await client.answer_in_words(502, f"ale: the host cannot be reached: {why(error)}")

    def _admits(self, request: h11.Request) -> bool:
        if not self._user:
            return True
        given = http.header(request, "proxy-authorization").partition(" ")[2]
        if secrets.compare_digest(given.encode(), b64encode(self._user.encode())):
            return True
        self._strangers += 1
        if self._strangers <= _MOST_STRANGERS_LOGGED:
            target = request.target[:300].decode().partition("?")[0]
            self._trace.record("connection", host=target, decision="denied", reason="no token")
        return False


async def _tunnel(client: http.Peer, request: h11.Request, line: Line) -> None:
    async for _ in client.body():
        pass
    await client.send(http.head(200, []))
    await line.pipe.write(client.state.trailing_data[0])
    await splice(client.pipe, line.pipe)


async def _relay(client: http.Peer, request: h11.Request, line: Line) -> None:
    """The Host header is the URL's own, so that it cannot name another site on that server."""
    url, server = urlsplit(request.target.decode()), http.Peer(line.pipe, h11.CLIENT)
    host = authority(parse_host(url.hostname or ""), url.port or 80).removesuffix(":80")
    path = url._replace(scheme="", netloc="", fragment="", path=url.path or "/").geturl()
    own = [(b"Host", host.encode()), (b"Connection", b"close"), *(line.proxy_headers or ())]
    target = path if line.proxy_headers is None else f"http://{host}{path}"
    headers = [*own, *_end_to_end(request)]
    await server.send(h11.Request(method=request.method, target=target, headers=headers))
    await _carry_body(client, server)
    try:
        response = await server.response()
        await client.send(http.head(response.status_code, _end_to_end(response)))
        await _carry_body(server, client)
    except h11.RemoteProtocolError as error:
        raise ConnectionError(f"its answer is not valid HTTP: {error}") from None


async def _carry_body(source: http.Peer, target: http.Peer) -> None:
    async for data in source.body():
        await target.send(h11.Data(data=data))
    await target.send(h11.EndOfMessage())


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """A message with two framings is read by its chunks, so it goes on with only those."""
    is_chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    dropped = _HOP_BY_HOP | {b"content-length"} if is_chunked else _HOP_BY_HOP
    return [(n, value) for n, value in message.headers.raw_items() if n.lower() not in dropped]
