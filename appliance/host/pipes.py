"""Two-way streams of bytes, whether they lead to a socket or into a machine."""

import asyncio
from contextlib import suppress
from typing import Protocol

from appliance import limits

BUFFER_BYTES = 256 * limits.KIB


class Pipe(Protocol):
    """Reading and writing raise OSError once it is broken."""

    @property
    def is_abandoned(self) -> bool:
        """Whether the other end has said that it will send no more."""

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""

    async def write(self, data: bytes) -> None: ...

    def write_eof(self) -> None: ...


class SocketPipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.sent = self.received = 0

    @property
    def is_abandoned(self) -> bool:
        return self._reader.at_eof()

    async def read(self) -> bytes:
        data = await self._reader.read(BUFFER_BYTES)
        self.received += len(data)
        return data

    async def read_through(self, separator: bytes) -> bytes:
        try:
            return await self._reader.readuntil(separator)
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise ConnectionResetError("the answer broke off") from None

    async def write(self, data: bytes) -> None:
        self.sent += len(data)
        self._writer.write(data)
        await self._writer.drain()

    def write_eof(self) -> None:
        if self._writer.can_write_eof():
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


async def splice(one: Pipe, other: Pipe) -> None:
    """Carry bytes both ways until both ends have finished, or either breaks."""

    async def carry(source: Pipe, target: Pipe) -> None:
        while data := await source.read():
            await target.write(data)
        target.write_eof()

    both = [asyncio.create_task(carry(one, other)), asyncio.create_task(carry(other, one))]
    try:
        with suppress(OSError):
            await asyncio.gather(*both)
    finally:
        for direction in both:
            direction.cancel()
