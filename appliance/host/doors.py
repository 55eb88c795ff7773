"""A socket that only its owner can connect to, for a program of the operator's."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.errors import AleError
from appliance.host.pipes import Pipe, SocketPipe


@asynccontextmanager
async def private_socket(
    wanted: Path | None, handle: Callable[[Pipe], Awaitable[None]]
) -> AsyncIterator[Path]:
    """With no path wanted, it is in a temporary folder."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            closing(SocketPipe(reader, writer)) as pipe,
            suppress(AleError, asyncio.CancelledError),
        ):
            await handle(pipe)

    with TemporaryDirectory(prefix="ale-") as folder, socket.socket(socket.AF_UNIX) as listening:
        path = (wanted or Path(folder, "screen")).absolute()
        os.fchmod(listening.fileno(), 0o600)  # the file takes its mode from the socket
        try:
            listening.bind(os.fsencode(path))
        except OSError as error:
            raise AleError(f"there can be no socket at {path}: {error.strerror or error}") from None
        try:
            with closing(await asyncio.start_unix_server(serve, sock=listening)):
                yield path
        finally:
            path.unlink(missing_ok=True)
