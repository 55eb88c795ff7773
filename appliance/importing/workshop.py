"""Run an imported image's machine until it shuts down, and keep what it wrote as a layer."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from appliance import digests
from appliance.documents import write_json
from appliance.errors import GuestError, HostError
from appliance.host import doors
from appliance.host.pipes import Pipe, splice
from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging.image import RECORD, TPM, VARIABLES, Image, layer_name
from appliance.policy.model import Policy
from appliance.vm import disks, vnc
from appliance.vm.assembly import Origin, Workshop
from appliance.vm.disks import Disks
from appliance.vm.guest import Command
from appliance.vm.hypervisor import Hypervisor
from appliance.vm.launcher import Powered
from appliance.vm.machine import Machine

_SHUTDOWN_PATIENCES = 15


@dataclass(frozen=True)
class Means:
    """What work on an image is done with."""

    state: State
    hypervisor: Hypervisor
    policy: Policy
    cpus: int
    memory_mb: int

    def cold(self, image: Image, workshop: Workshop | None = None) -> Origin:
        shape = self.hypervisor.shape(self.cpus, self.memory_mb, image.record.config.display)
        return Origin(image, shape, workshop=workshop)


@dataclass(frozen=True)
class Sitting:
    """One time that the machine is on."""

    means: Means
    origin: Origin
    powered: Powered
    console: bytearray
    log: BinaryIO

    @asynccontextmanager
    async def on_screen(
        self, socket: Path | None, tell: Callable[[Path], None]
    ) -> AsyncIterator[None]:
        """A viewer at this socket has the keyboard and mouse."""

        async def admit(viewer: Pipe) -> None:
            async with vnc.connection(self.powered.domain) as screen:
                await splice(viewer, screen)

        async with doors.private_socket(socket, admit) as path:
            tell(path)
            yield

    async def shut_down(self, machine: Machine) -> None:
        patience = self.means.hypervisor.patience
        with suppress(GuestError, HostError):  # it need not live to answer
            await machine.run(Command(machine.system.power_off, patience))
        await self.await_shutdown(patience * _SHUTDOWN_PATIENCES)

    async def await_shutdown(self, seconds: float | None = None) -> None:
        """A disk is whole only if its own system turned the machine off."""
        if not await self.powered.has_ended(seconds):
            raise GuestError(f"the machine did not shut down in {seconds:g} s")
        if not await in_thread(self.powered.domain.was_shut_down, self.log):
            raise HostError("the machine's QEMU process ended unexpectedly; nothing was saved")

    async def save(self, draft: Path, **changes: Any) -> Image:
        """Once it has shut down. `changes` are to the image's record."""
        below, hardware = self.origin.boot, self.powered.domain.hardware
        new = {layer_name(len(below.layers)): hardware.scratch}
        new |= {
            name: hardware.scratch.with_name(name)
            for name in (VARIABLES, TPM)
            if name in below.record.files
        }
        files = {}
        for name in {*below.record.files, *new}:
            os.link(new.get(name, below.folder / name), draft / name)
            is_known = name not in new and below.record.files[name]
            files[name] = is_known or await in_thread(digests.of_file, draft / name)
        record = below.record.model_copy(update=changes)
        made_of = [files, record.model_dump(mode="json", include={"config", "computer"})]
        own = {"files": files, "digest": digests.of_value(made_of), "created_at": datetime.now(UTC)}
        write_json(draft / RECORD, record.model_copy(update=own))
        return Image.at(draft)


@asynccontextmanager
async def switched_on(
    means: Means, image: Image, workshop: Workshop, seed: Path | None = None
) -> AsyncIterator[Sitting]:
    """`seed` is given to it as a second disk."""
    assert image.record.computer
    origin, console, hypervisor = means.cold(image, workshop), bytearray(), means.hypervisor
    power_on = partial(hypervisor.launcher.power_on, origin)
    async with (
        disks.blank(means.state, image.record.computer.disk_mb, image) as blank,
        power_on(Disks(image.disk, blank, seed), hypervisor.patience, console) as powered,
    ):
        with powered.domain.open_log() as log:
            yield Sitting(means, origin, powered, console, log)
