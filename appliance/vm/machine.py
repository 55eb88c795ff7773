"""A running machine, as the phases of an episode use it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from appliance.host.threads import in_thread
from appliance.imaging.image import BUNDLE_ARCHIVE, Image
from appliance.vm import payload as drive
from appliance.vm.channel import Channel
from appliance.vm.desk import Desk
from appliance.vm.disks import Disks
from appliance.vm.domain import Domain
from appliance.vm.guest import Guest, ignore
from appliance.vm.microvm import Microvm
from appliance.vm.payload import Payload
from appliance.vm.screen import Screen
from guest_agent import wire


@dataclass(frozen=True)
class Persona:
    """What a machine is told about itself when it wakes."""

    hostname: str = "ale"
    files: Mapping[str, str] = field(
        default_factory=lambda: {"/etc/hosts": "127.0.0.1 localhost ale\n::1 localhost\n"}
    )
    """Written if its disk is new."""
    cpu_share: float | None = None


PLAIN = Persona()


class Machine(Guest):
    def __init__(self, domain: Domain, boot: Image, channel: Channel) -> None:
        super().__init__(channel, boot.system)
        self.domain = domain
        self.boot = boot
        self.hardware = hardware = domain.hardware
        self.drive = hardware.payload if isinstance(hardware, Microvm) else None
        """For payloads. Only a built image's machine has one, and a task's root of its own."""
        if hardware.shape.accelerator == "tcg":
            # Mesa's software renderer crashes on the AVX2 that QEMU 7.2 emulates.
            self.variables["GALLIUM_OVERRIDE_CPU_CAPS"] = "sse4.1"
        self.screen = Screen(domain)
        self.desk = Desk(domain, boot.system, channel.timers)

    async def pause(self) -> None:
        """Its deadlines stop with it."""
        self.channel.timers.hold()
        await in_thread(self.domain.pause)

    async def resume(self) -> None:
        try:
            await in_thread(self.domain.resume)
        finally:
            self.channel.timers.release()

    async def wake_on(self, disks: Disks, persona: Persona = PLAIN) -> None:
        own_root = {"layers": disks.layers, **asdict(persona)} if self.drive else {}
        await self.wake(**own_root)

    async def partition(
        self,
        kept: Sequence[str],
        emptied: Sequence[str],
        files: Sequence[str],
        *,
        is_hidden: bool = True,
    ) -> None:
        """Hide all that follows, and these paths, from the processes that are running now.

        The `kept` folders start as the image has them. Unless it `is_hidden`, what follows is only
        told apart from those processes.
        """
        await self._ask("partition", kept=kept, emptied=emptied, files=files, is_hidden=is_hidden)

    async def await_rest(self, idle_sec: float, argv: Sequence[str], most_sec: float) -> None:
        """Wait until a process has these arguments, or the machine has been idle for a while."""
        with self.channel.start("await_rest", seconds=idle_sec, argv=argv) as job:
            await self._follow(job, ignore, most_sec)

    async def begin_agent(self) -> None:
        if self.drive:
            await self._ask("begin")

    async def mount_bundle(self, bundle: Image) -> None:
        """Windows has no driver for a bundle's disk, so it gets the files."""
        if BUNDLE_ARCHIVE in bundle.record.files:
            with (bundle.folder / BUNDLE_ARCHIVE).open("rb") as tar:
                await self.unpack(tar, wire.BUNDLE, [wire.BUNDLE])
        else:
            await self._ask("mount_bundle")

    async def put(self, payload: Payload) -> None:
        """Insert the payload's ISO, unpack it, and eject it."""
        if not self.drive:
            await super().put(payload)
            return
        try:
            await in_thread(drive.insert, payload, self.drive)
            await self._ask("unpack")
        finally:
            drive.blank(self.drive)

    async def snapshot(self, disk: Path, memory: Path | None) -> None:
        """Freeze the machine's state as it is now, whether or not the guest cooperates."""

        def take() -> None:
            self.domain.pause()
            self.domain.freeze_disk()
            os.link(self.hardware.scratch, disk)
            if memory:
                self.domain.save_state(memory)
            self.domain.resume()

        await in_thread(take)

    async def _clear_the_host(self) -> None:
        await in_thread(self.domain.require_running)
