"""Start one machine, and make sure that it ends."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from appliance import limits, shipped
from appliance.errors import GuestError, HostError
from appliance.host.processor import processor
from appliance.host.state import State
from appliance.host.threads import in_thread, to_completion
from appliance.imaging.image import FOR_DISPLAY, INITRAMFS, KERNEL, Image
from appliance.taskspec.tree import Tree
from appliance.vm import payload as drive
from appliance.vm.channel import Channel
from appliance.vm.daemon import Daemon
from appliance.vm.definition import Hardware, Memory, Shape
from appliance.vm.disks import Disks
from appliance.vm.domain import Domain
from appliance.vm.machine import Machine
from appliance.vm.payload import Payload

_EXIT_SEC = 10


@dataclass(frozen=True)
class Origin:
    """Where a machine's first instant comes from: a cold boot, unless there is saved state."""

    boot: Image
    shape: Shape
    memory: Memory = "own"
    ram: Path | None = None
    state: Path | None = None


def guest_agent() -> Tree:
    return Tree.scan(shipped.GUEST_AGENT)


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
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(self._state.workspace.directory())
            hardware = await in_thread(self._assemble, origin, disks, folder)
            domain = Domain(self.daemon, folder, hardware, origin.ram, patience)
            domain.overlay.touch(0o600)
            self._state.account.give(domain.overlay)
            stack.push_async_callback(in_thread, domain.cgroup.remove)
            stack.callback(domain.kill)
            await in_thread(domain.start)

            recorder = asyncio.create_task(_record(await _connect(domain, "console"), console))
            channel = Channel(*await _connect(domain, "channel"), patience)
            stack.push_async_callback(lambda: to_completion(_end(domain, channel, recorder)))
            if origin.state:
                await in_thread(domain.load_state, origin.state)
            await in_thread(domain.resume)
            if not origin.state:
                await _await_boot(channel, console)
                drive.blank(hardware.payload)
            yield Machine(domain, hardware, channel)

    def _assemble(self, origin: Origin, disks: Disks, folder: Path) -> Hardware:
        scratch = shutil.copyfile(disks.scratch, folder / "scratch.qcow2")
        self._state.account.give(scratch)
        payload = self._state.account.share(drive.blank(folder / "payload.iso"))
        if not origin.state:
            seed = Payload()
            seed.add_tree("/guest_agent", guest_agent())
            drive.insert(seed, payload)
        (screen := folder / "screen.ppm").touch(0o600)
        absent = self._state.account.share(drive.blank(folder / "absent"))
        kind = FOR_DISPLAY if origin.shape.display else ""
        return Hardware(
            shape=origin.shape,
            memory=origin.memory,
            resumes=origin.state is not None,
            counter_khz=processor().counter_khz,
            kernel=origin.boot.folder / (KERNEL + kind),
            initramfs=origin.boot.folder / (INITRAMFS + kind),
            image=disks.image,
            scratch=scratch,
            payload=payload,
            screen=self._state.account.give(screen),
            bundle=disks.bundle or absent,
            base=disks.base or absent,
            has_svirt=self.has_svirt,
        )


Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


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


async def _await_boot(channel: Channel, console: bytearray) -> None:
    await channel.ping(channel.patience)
    if channel.fault:
        last = console[-limits.EXCERPT_BYTES :].decode(errors="replace").strip()
        raise GuestError(f"{channel.fault} while booting; its console says:\n{last or 'nothing'}")


async def _end(domain: Domain, channel: Channel, recorder: asyncio.Task[None]) -> None:
    """The console closes when QEMU is really gone."""
    domain.kill()
    with suppress(TimeoutError):
        await asyncio.wait_for(recorder, _EXIT_SEC)
    await channel.close()
