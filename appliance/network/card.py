"""The other end of an imported image's network card.

QEMU turns the card's packets into connections of its own, in a namespace with no way out. There
every address is the controller's, which so hears each look-up, and each connection to `ports`.
"""

import asyncio
import socket
import subprocess
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from appliance.documents import read_text
from appliance.errors import HostError
from appliance.host import programs
from appliance.host.account import Account
from appliance.host.pipes import SocketPipe
from appliance.host.threads import in_thread
from appliance.network import diverted
from appliance.network.egress import Egress
from appliance.network.reach import DeniedError
from guest_agent import wire
from guest_agent.names import Directory, Query

_HELPER = Path(__file__).with_name("card_sockets.py")


@asynccontextmanager
async def connected(
    account: Account, qemu: int, ports: Collection[int], egress: Egress, names: Collection[str] = ()
) -> AsyncIterator[None]:
    """`names` get the same addresses each time, since a guest may remember them."""
    directory, serving = Directory(), set[asyncio.Task[object]]()
    for name in sorted(names):
        directory.address_for(name)

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, port = writer.get_extra_info("sockname")
        with closing(SocketPipe(reader, writer)) as pipe, suppress(asyncio.CancelledError):
            if len(serving) < wire.MAX_STREAMS and (task := asyncio.current_task()):
                serving.add(task)
                task.add_done_callback(serving.discard)
                await diverted.carry(egress, directory.host_at(address), port, pipe)

    questions, *listeners = await in_thread(_sockets, account, qemu, sorted(ports))
    async with AsyncExitStack() as stack:
        stack.enter_context(questions)
        for listener in listeners:
            stack.callback((await asyncio.start_server(carry, sock=listener)).close)
        serving.add(asyncio.create_task(_answer(questions, directory, egress)))
        try:
            yield
        finally:
            for task in serving:
                task.cancel()
            await asyncio.wait(serving)


async def _answer(questions: socket.socket, directory: Directory, egress: Egress) -> None:
    loop = asyncio.get_running_loop()
    questions.setblocking(False)
    while True:
        message, asker = await loop.sock_recvfrom(questions, 512)
        if query := Query.parse(message):
            address = None
            with suppress(ValueError, OSError, DeniedError):
                if query.wants_address:
                    await egress.look_up(query.name)
                    address = directory.address_for(query.name)
            with suppress(OSError):
                questions.sendto(query.answer(address), asker)


def _sockets(account: Account, qemu: int, ports: list[int]) -> list[socket.socket]:
    ours, theirs = socket.socketpair()
    command = [str(programs.find("python3")), "-I", "-S", "-c", read_text(_HELPER), str(qemu)]
    run = partial(subprocess.run, env=programs.ENVIRONMENT, cwd="/", capture_output=True, text=True)
    with ours, theirs:
        done = run([*command, *map(str, ports)], stdin=theirs, **account.spawn_options)
        if done.returncode:
            raise HostError(f"a machine's network card could not be connected: {done.stderr}")
        return [socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, len(ports) + 1)[1]]
