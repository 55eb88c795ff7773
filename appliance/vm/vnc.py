"""What the host must understand of VNC: a keyboard's lamps, and what is only watching."""

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Literal

from appliance.errors import HostError
from appliance.host.pipes import Pipe, SocketPipe
from appliance.host.threads import in_thread
from appliance.vm.domain import Domain

Lock = Literal["num_lock", "caps_lock"]

_BITS: dict[Lock, int] = {"num_lock": 2, "caps_lock": 4}
_VERSION = b"RFB 003.008\n"
_LAMPS = -261
_MOST_BYTES = 1 << 20


@asynccontextmanager
async def connection(domain: Domain) -> AsyncIterator[Pipe]:
    socket = await in_thread(domain.open_viewer)
    with closing(SocketPipe(*await asyncio.open_unix_connection(sock=socket))) as pipe:
        yield pipe


class Lamps:
    """A guest lights them when it has acted on a lock key, and so on every key before that."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._lit = 0

    def is_lit(self, lock: Lock) -> bool:
        return bool(self._lit & _BITS[lock])

    async def await_change(self, lock: Lock) -> None:
        was_lit = self.is_lit(lock)
        while self.is_lit(lock) == was_lit:
            await self.hear()

    async def hear(self) -> None:
        self._lit = (await _exactly(self._reader, 17))[-1]  # an update of one rectangle, of a byte


@asynccontextmanager
async def lamps(domain: Domain) -> AsyncIterator[Lamps]:
    """A viewer that never asks for a picture."""
    reader, writer = await asyncio.open_unix_connection(sock=await in_thread(domain.open_viewer))
    with closing(writer):
        # No authentication; share the screen; and send nothing but the lamps.
        writer.write(_VERSION + b"\1\1" + struct.pack(">BxHi", 2, 1, _LAMPS))
        welcome = await _exactly(reader, len(_VERSION) + 2 + 4 + 24)
        await _exactly(reader, min(int.from_bytes(welcome[-4:]), _MOST_BYTES))  # its name
        await (heard := Lamps(reader)).hear()
        yield heard


async def _exactly(reader: asyncio.StreamReader, count: int) -> bytes:
    try:
        return await reader.readexactly(count)
    except (asyncio.IncompleteReadError, ConnectionError):
        raise HostError("the machine's QEMU process ended unexpectedly") from None


class Watcher:
    """A viewer's pipe, less its keys, pointer, clipboard, and requests to resize or reset."""

    def __init__(self, viewer: Pipe) -> None:
        self._viewer = viewer
        self._unread = bytearray()
        self._messages = self._harmless()
        self.write, self.write_eof = viewer.write, viewer.write_eof

    @property
    def is_abandoned(self) -> bool:
        return self._viewer.is_abandoned

    async def read(self) -> bytes:
        try:
            return await anext(self._messages)
        except EOFError:
            return b""

    async def _harmless(self) -> AsyncIterator[bytes]:
        yield (version := await self._take(len(_VERSION)))
        if version not in (b"RFB 003.003\n", b"RFB 003.007\n", _VERSION):
            raise ConnectionResetError("the viewer speaks an unknown version of VNC")
        if version != b"RFB 003.003\n":
            yield await self._take(1)  # its choice of authentication
        yield await self._take(1)
        while True:
            message = await self._take(1)
            message += await self._take(_HEADS[kind] if (kind := message[0]) in _HEADS else -1)
            message += await self._take(_tail(message))
            if kind in _ONLY_ABOUT_PICTURES:
                yield message

    async def _take(self, count: int) -> bytes:
        if not 0 <= count <= _MOST_BYTES:
            raise ConnectionResetError("the viewer sent what is not VNC")
        while len(self._unread) < count:
            if not (data := await self._viewer.read()):
                raise EOFError
            self._unread += data
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken


_FORMAT, _ENCODINGS, _REFRESH, _KEY, _POINTER, _CLIPBOARD = 0, 2, 3, 4, 5, 6
_POWER, _RESIZE, _QEMUS_OWN = 250, 251, 255
_HEADS = {_FORMAT: 19, _ENCODINGS: 3, _REFRESH: 9, _KEY: 7, _POINTER: 5, _CLIPBOARD: 7}
_HEADS |= {_POWER: 3, _RESIZE: 7, _QEMUS_OWN: 3}
_ONLY_ABOUT_PICTURES = (_FORMAT, _ENCODINGS, _REFRESH)


def _tail(head: bytes) -> int:
    """The length of what follows a message's fixed part."""
    if head[0] == _ENCODINGS:
        return 4 * int.from_bytes(head[2:4])
    if head[0] == _CLIPBOARD:
        return abs(int.from_bytes(head[4:8], signed=True))
    if head[0] == _RESIZE:
        return 16 * head[6]
    if head[0] == _QEMUS_OWN:  # a key, or something about sound
        return 8 if head[1] == 0 else 6 * (head[3] == 2)
    return 0
