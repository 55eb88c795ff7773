"""A running run's socket, on which an operator steers it. `remote.py` is the other end."""

import asyncio
import base64
import json
import pwd
import secrets
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from appliance.errors import AleError, RefusedError
from appliance.host.pipes import SocketPipe
from appliance.host.state import State
from appliance.runs.remote import Request
from appliance.runs.run import Attempt, Run
from appliance.runs.visits import receive_visitor


@asynccontextmanager
async def listening(run: Run, state: State) -> AsyncIterator[Path]:
    """Only the controller's own account can connect."""
    (folder := state.runtime / "c").mkdir(0o700, exist_ok=True)
    path = folder / secrets.token_hex(6)
    server = await asyncio.start_unix_server(partial(_serve, run), path)
    try:
        yield path
    finally:
        server.close()
        path.unlink(missing_ok=True)


async def _serve(run: Run, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(SocketPipe(reader, writer)) as pipe, suppress(OSError, asyncio.CancelledError):
        try:
            request = Request.model_validate_json(await pipe.read_through(b"\n"))
            if request.action == "shell":
                await _admit(_attempt(run, request), request, _account_of(writer), pipe)
                return
            answer = await _obey(run, request, _account_of(writer))
        except (AleError, ValueError) as error:
            answer = {"error": str(error)}
        await pipe.write(f"{json.dumps(answer)}\n".encode())


async def _obey(run: Run, request: Request, by: str) -> dict[str, str]:
    match request.action:
        case "hold" | "release":
            run.hold(request.action == "hold")
        case "cancel" if not request.episode:
            run.stop(by)
        case "cancel":
            run.cancel(_attempt(run, request), by)
        case "retry":
            slots = (s for s in run.slots if s.record and s.record.id == request.episode)
            if not (slot := next(slots, None)):
                raise RefusedError(f"{request.episode} is not the latest attempt of its slot")
            run.retry(slot)
        case "pause":
            await _attempt(run, request).episode.steering.pause(by)
        case "resume":
            await _attempt(run, request).episode.steering.resume(by)
        case "screen":
            machine = _attempt(run, request).episode.steering.stager.where.machine
            return {"png": base64.b64encode(await machine.screen.picture()).decode()}
    return {}


async def _admit(attempt: Attempt, request: Request, by: str, pipe: SocketPipe) -> None:
    steering = attempt.episode.steering
    if steering.is_paused:
        raise RefusedError(f"{request.episode} is paused; resume it first")
    stager = steering.stager
    steering.record("shell", by)
    await steering.host(receive_visitor(stager, request.key, pipe))


def _attempt(run: Run, request: Request) -> Attempt:
    if not (attempt := run.running.get(request.episode)):
        raise RefusedError(f"{request.episode} is not running")
    return attempt


def _account_of(writer: asyncio.StreamWriter) -> str:
    credentials = struct.Struct("iII")
    peer = writer.get_extra_info("socket")
    _, uid, _ = credentials.unpack(
        peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    )
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
