"""HTTP/1.1 over a pipe. h11 does the parsing, and refuses whatever is ambiguous."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus

import h11

from appliance import limits
from appliance.host.pipes import Pipe

Headers = list[tuple[bytes, bytes]] | list[tuple[str, str]]


class Peer:
    """One side of a connection: h11.SERVER to answer requests, h11.CLIENT to make them."""

    def __init__(self, pipe: Pipe, role: type[h11.SERVER] | type[h11.CLIENT]) -> None:
        self.pipe = pipe
        self.state = h11.Connection(role, limits.HTTP_HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(await self.pipe.read())
        return event

    async def response(self) -> h11.Response:
        while isinstance(event := await self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError("it closed the connection without an answer")
        return event

    async def body(self) -> AsyncIterator[bytes]:
        if self.state.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def send(self, *events: h11.Event) -> None:
        await self.pipe.write(b"".join(self.state.send(event) or b"" for event in events))

    async def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        """A whole response."""
        sized = [*headers.items(), ("content-length", str(len(body)))]
        await self.send(head(status, sized), h11.Data(data=body), h11.EndOfMessage())

    async def answer_in_words(self, status: int, text: str, **headers: str) -> None:
        plain = {"content-type": "text/plain; charset=utf-8", "connection": "close"}
        await self.answer(status, f"{text}\n".encode(), plain | headers)


def head(status: int, headers: Headers) -> h11.Response:
    reason = next((known.phrase for known in HTTPStatus if known == status), "")
    return h11.Response(status_code=status, reason=reason, headers=headers)


def header(message: h11.Request, name: str) -> str:
    values = (value for key, value in message.headers if key == name.encode())
    return b",".join(values).decode("latin-1")


async def serve(pipe: Pipe, handle: Callable[[Peer, h11.Request], Awaitable[None]]) -> None:
    """Handle a connection's requests in turn, until it ends, breaks or stops being HTTP."""
    client = Peer(pipe, h11.SERVER)
    with suppress(OSError, h11.LocalProtocolError):
        try:
            while isinstance(request := await client.receive(), h11.Request):
                await handle(client, request)
                client.state.start_next_cycle()  # raises unless both sides may go on
        except h11.RemoteProtocolError as error:
            await client.answer_in_words(error.error_status_hint, f"not valid HTTP: {error}")
