"""Start one machine, and make sure that it ends."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from appliance import limits
from appliance.errors import GuestError, HostError
from appliance.host.state import State
from appliance.host.threads import in_thread, to_completion
from appliance.imaging.image import TPM
from appliance.vm import loader, tpm
from appliance.vm import payload as drive
from appliance.vm.assembly import Assembly, Origin
from appliance.vm.channel import Channel
from appliance.vm.daemon import Daemon
from appliance.vm.disks import Disks
from appliance.vm.domain import Domain
from appliance.vm.machine import Machine

_EXIT_SEC = 10
_BOOT_PATIENCES = {"kvm": 3, "tcg": 10}
"""An imported image may take this many times as long to boot as a guest may be silent."""

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Powered:
    """A machine that is on, whatever runs in it."""

    domain: Domain
    port: Connection
    """To its channel."""
    ended: asyncio.Task[None]

    async def has_ended(self, within: float | None) -> bool:
        done, _ = await asyncio.wait([self.ended], timeout=within)
        return bool(done)


class Launcher:
    def __init__(self, state: State) -> None:
        self._state = state
        self.daemon = Daemon(state)
        self.has_svirt = False

    @asynccontextmanager
    async def launch(
        self, origin: Origin, disks: Disks, patience: float, console: bytearray | None = None
    ) -> AsyncIterator[Machine]:
        """A machine whose guest agent answers. What its console prints is added to `console`."""
        console = bytearray() if console is None else console
        async with self.power_on(origin, disks, patience, console) as powered:
            if origin.boot.record.computer and not origin.state:
                await await_guest_agent(powered, origin, patience, console)
            async with attached(powered, origin, patience) as machine:
                if machine.drive and not origin.state:
                    await machine.channel.ping(patience)
                    if machine.channel.fault:
                        raise _not_booted(machine.channel.fault, console)
                    drive.blank(machine.drive)
                yield machine

    @asynccontextmanager
    async def power_on(
        self, origin: Origin, disks: Disks, patience: float, console: bytearray
    ) -> AsyncIterator[Powered]:
        account, computer = self._state.account, origin.boot.record.computer
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(self._state.workspace.directory())
            chip = self.daemon.sockets / f"{secrets.token_hex(5)}.tpm"
            assemble = Assembly(account, folder).hardware
            hardware = await in_thread(assemble, origin, disks, chip, self.has_svirt)
            if computer and computer.has_tpm:
                await stack.enter_async_context(tpm.emulated(account, folder / TPM, chip))
            domain = Domain(self.daemon, folder, hardware, origin.ram, patience)
            domain.overlay.touch(0o600)
            account.give(domain.overlay)
            stack.push_async_callback(in_thread, domain.cgroup.remove)
            stack.callback(domain.kill)
            await in_thread(domain.start)

            ended = asyncio.create_task(_record(await _connect(domain, "console"), console))
            powered = Powered(domain, await _connect(domain, "channel"), ended)
            stack.push_async_callback(lambda: to_completion(_end(powered)))
            if origin.state:
                await in_thread(domain.load_state, origin.state)
            await in_thread(domain.resume)
            yield powered


async def await_guest_agent(
    powered: Powered, origin: Origin, patience: float, console: bytearray
) -> None:
    """Of an imported image."""
    allowed = patience * _BOOT_PATIENCES[origin.shape.accelerator]
    try:
        await asyncio.wait_for(loader.load(*powered.port), allowed)
    except TimeoutError:
        raise _not_booted(f"no guest agent started in {allowed:g} s", console) from None


@asynccontextmanager
async def attached(powered: Powered, origin: Origin, patience: float) -> AsyncIterator[Machine]:
    channel = Channel(*powered.port, patience)
    try:
        yield Machine(powered.domain, origin.boot, channel)
    finally:
        await to_completion(channel.close())


async def _connect(domain: Domain, which: str) -> Connection:
    try:
        return await asyncio.open_unix_connection(domain.socket_path(which))
    except OSError as error:
        raise HostError(f"could not reach a new machine's {which}: {error}") from None
    finally:
        domain.socket_path(which).unlink(missing_ok=True)


async def _record(connection: Connection, console: bytearray) -> None:
    reader, writer = connection
    try:
        with suppress(ConnectionError):
            while data := await reader.read(64 * limits.KIB):
                console += data
                del console[: -limits.CONSOLE_BYTES]
    finally:
        writer.close()


def _not_booted(why: object, console: bytearray) -> GuestError:
    last = console[-limits.EXCERPT_BYTES :].decode(errors="replace").strip()
    return GuestError(f"{why} while booting; its console says:\n{last or 'nothing'}")


async def _end(powered: Powered) -> None:
    """The console closes when QEMU is really gone."""
    powered.domain.kill()
    with suppress(TimeoutError):
        await asyncio.wait_for(powered.ended, _EXIT_SEC)
    powered.port[1].transport.abort()
