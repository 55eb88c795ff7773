"""`ale vnc`: carry viewers to a running episode's screen."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from appliance.errors import AleError, RefusedError
from appliance.host import doors
from appliance.host.pipes import Pipe, SocketPipe, splice
from appliance.runs import remote
from appliance.runs.live import read_live

_LOOK_SEC = 0.5


async def offer_screen(
    episode: Path, socket: Path | None, say: Callable[[str], None], *, with_control: bool
) -> None:
    """Until the episode ends."""
    request = remote.Request(action="control" if with_control else "view", episode=episode.name)

    def is_running() -> bool:
        live = read_live(episode.parent)
        return any(each.id == episode.name for each in (live.episodes if live else ()))

    async def admit(viewer: Pipe) -> None:
        try:
            with remote.call(episode.parent, request) as connection:
                await asyncio.to_thread(remote.read_answer, connection, 0)
                ends = await asyncio.open_unix_connection(sock=connection)
                with closing(SocketPipe(*ends)) as screen:
                    await splice(viewer, screen)
        except AleError as error:
            say(str(error))

    if not is_running():
        raise RefusedError(f"{episode.name} is not running; its screens are in its folder")
    async with doors.private_socket(socket, admit) as path:
        say(f"the screen is at {path}; open it with `vncviewer {path}`")
        while is_running():
            await asyncio.sleep(_LOOK_SEC)
    say(f"{episode.name} has ended")
