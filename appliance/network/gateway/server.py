"""The gateway as a guest sees it: an HTTP server in the provider's dialect."""

import secrets
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qs, unquote

import h11
from pydantic_core import to_json

from appliance import limits
from appliance.errors import CallError
from appliance.host.pipes import Pipe
from appliance.network import http
from appliance.network.dialects import reading
from appliance.network.gateway.gateway import Gateway
from appliance.network.gateway.upstream import Call


async def serve(gateway: Gateway, pipe: Pipe) -> None:
    await http.serve(pipe, partial(_handle, gateway))


class _Caller:
    """A caller that hangs up stops nothing: the reply is paid for, so it is read and metered."""

    def __init__(self, client: http.Peer) -> None:
        self.has_begun = False
        self._client = client

    @property
    def has_left(self) -> bool:
        return self._client.pipe.is_abandoned

    async def begin(self, content_type: str) -> None:
        self.has_begun = True
        await self._send(http.head(200, [("content-type", content_type)]))

    async def hear(self, data: bytes) -> None:
        await self._send(h11.Data(data=data))

    async def _send(self, event: h11.Event) -> None:
        with suppress(OSError):
            await self._client.send(event)


async def _handle(gateway: Gateway, client: http.Peer, request: h11.Request) -> None:
    caller, provider = _Caller(client), gateway.upstream.provider
    path, _, query = request.target.decode().partition("?")
    try:
        if not _has_token(request, query, gateway.token):
            raise CallError(401, "ale: this is not the episode's token")
        if request.method == b"GET" and path.endswith("/models"):
            await _read(client)
            await _answer(client, 200, _listing(provider.model))
            return
        route = provider.dialect.route(unquote(path), provider.model)
        if request.method != b"POST" or not route:
            raise CallError(404, f"ale: the gateway forwards only {provider.dialect.name} calls")
        async with gateway.slots:  # before the body is read, to bound the memory that bodies take
            body = reading.parse(await _read(client))
            if not isinstance(body, dict):
                raise CallError(400, "ale: the body must be a JSON object, and not compressed")
            await gateway.forward(Call(route, body, _passed(request, gateway)), caller)
        await client.send(h11.EndOfMessage())
    except CallError as error:
        if caller.has_begun:
            raise ConnectionAbortedError from None
        status = error.status if error.status and error.status >= 400 else 502
        await _answer(
            client, status, error.body or to_json(provider.dialect.error(status, str(error)))
        )


def _has_token(request: h11.Request, query: str, token: str) -> bool:
    given = [
        http.header(request, name) for name in ("authorization", "x-api-key", "x-goog-api-key")
    ]
    return any(
        secrets.compare_digest(value.rpartition(" ")[2].encode(), token.encode())
        for value in given + parse_qs(query).get("key", [])
    )


def _passed(request: h11.Request, gateway: Gateway) -> dict[str, str]:
    wanted = gateway.upstream.provider.dialect.passed_headers
    names = (name.decode() for name, _ in request.headers)
    given = {name: http.header(request, name) for name in names if name.startswith(wanted)}
    return {name: value for name, value in given.items() if value.isprintable()}


async def _read(client: http.Peer) -> bytearray:
    body = bytearray()
    async for data in client.body():
        body += data
        if len(body) > limits.MODEL_REQUEST_BYTES:
            most = limits.MODEL_REQUEST_BYTES // limits.MIB
            raise CallError(413, f"ale: the request is over the limit of {most} MiB")
    return body


async def _answer(client: http.Peer, status: int, body: bytes) -> None:
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    is_read = client.state.their_state is h11.DONE
    await client.answer(status, body, headers if is_read else headers | {"connection": "close"})


def _listing(model: str) -> bytes:
    entry = {"id": model, "object": "model", "type": "model", "created": 0, "owned_by": "ale"}
    listing = {"object": "list", "data": [entry], "has_more": False}
    return to_json(listing | {"models": [{"name": f"models/{model}"}]})
