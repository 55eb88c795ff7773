"""A running run's socket, on which an operator steers it. `remote.py` is the other end."""

import asyncio
import base64
import json
import secrets
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from appliance.errors import AleError, RefusedError
from appliance.host.pipes import SocketPipe, splice
from appliance.host.state import State
from appliance.policy import operators
from appliance.policy.operators import Right
from appliance.runs.remote import Request
from appliance.runs.run import Attempt, Run
from appliance.runs.visits import receive_visitor
from appliance.vm import vnc

_SO_PEERGROUPS = 59
_REQUEST_SEC = 10


@asynccontextmanager
async def listening(run: Run, state: State) -> AsyncIterator[Path]:
    """Any account can connect. The kernel says which it is, and each request is checked by that."""
    path = state.meeting_place / secrets.token_hex(6)
    server = await asyncio.start_unix_server(partial(_serve, run, state), path)
    try:
        path.chmod(0o666 if run.engine.policy.sites else 0o600)
        yield path
    finally:
        server.close()
        path.unlink(missing_ok=True)


async def _serve(
    run: Run, state: State, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(SocketPipe(reader, writer)) as pipe, suppress(OSError, asyncio.CancelledError):
        try:
            line = await asyncio.wait_for(pipe.read_through(b"\n"), _REQUEST_SEC)
            request = Request.model_validate_json(line)
            by = _authorise(run, state, request, writer)
            if request.action == "shell":
                await _admit(_attempt(run, request), request, by, pipe)
                return
            if request.action in ("view", "control"):
                await _show(
                    _attempt(run, request), by if request.action == "control" else None, pipe
                )
                return
            answer = await _obey(run, request, by)
        except (AleError, ValueError) as error:
            answer = {"error": str(error)}
        await pipe.write(f"{json.dumps(answer)}\n".encode())


def _authorise(run: Run, state: State, request: Request, writer: asyncio.StreamWriter) -> str:
    """The account that asks. Whatever is more than watching is logged, allowed or not."""
    option = partial(writer.get_extra_info("socket").getsockopt, socket.SOL_SOCKET)
    _, uid, gid = struct.unpack("iII", option(socket.SO_PEERCRED, 12))
    gids = [gid, *(each for (each,) in struct.iter_unpack("I", option(_SO_PEERGROUPS, 1024)))]
    right: Right = "watch" if request.action in ("screen", "view") else "steer"
    where = {"run": str(run.folder.resolve()), "episode": request.episode[:300] or None}
    try:
        operators.require_right(run.engine.policy.sites, right, uid, gids)
    except RefusedError:
        operators.log_action(state, uid, request.action, **where, allowed=False)
        raise
    if right == "steer":
        operators.log_action(state, uid, request.action, **where, allowed=True)
    return operators.account_of(uid)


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
            machine = _attempt(run, request).episode.steering.stager.where.shown
            return {"png": base64.b64encode(await machine.screen.picture()).decode()}
    return {}


async def _admit(attempt: Attempt, request: Request, by: str, pipe: SocketPipe) -> None:
    steering = attempt.episode.steering
    if steering.is_paused:
        raise RefusedError(f"{request.episode} is paused; resume it first")
    stager = steering.stager
    steering.record("shell", by)
    await steering.host(receive_visitor(stager, request.key, pipe))


async def _show(attempt: Attempt, controller: str | None, viewer: SocketPipe) -> None:
    """VNC, for as long as the machine lives. Only a `controller` has its keyboard and mouse."""
    steering = attempt.episode.steering
    if not (machine := steering.stager.where.shown).hardware.shape.display:
        raise RefusedError(f"{attempt.episode.id} has no screen")
    async with vnc.connection(machine.domain) as screen:
        if controller:
            steering.record("control", controller)
        await viewer.write(b"{}\n")
        await splice(viewer if controller else vnc.Watcher(viewer), screen)


def _attempt(run: Run, request: Request) -> Attempt:
    if not (attempt := run.running.get(request.episode)):
        raise RefusedError(f"{request.episode} is not running")
    return attempt
