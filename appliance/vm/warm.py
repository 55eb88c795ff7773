"""Warm templates: one image's own, saved when its system is up and its desktop is painted."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from appliance import digests, limits
from appliance.documents import write_json
from appliance.errors import GuestError
from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging.image import Image
from appliance.vm import disks, templates
from appliance.vm.assembly import Origin
from appliance.vm.disks import SCRATCH, Disks
from appliance.vm.guest import Command
from appliance.vm.launcher import Launcher
from appliance.vm.machine import PLAIN, Machine, Persona
from appliance.vm.templates import RECORD, Template, TemplateRecord

_LOOK_SEC, _LOOKS = 0.5, 6
_RESTING_SHARE = 0.2
_REST_PATIENCES = {"kvm": 1, "tcg": 5}


@dataclass(frozen=True)
class Startup:
    """How an image gets from a cold boot to where its agent would find it."""

    cold: Origin
    image: Image
    storage_mb: int
    persona: Persona = PLAIN
    desktop: Command | None = None

    async def run_in(self, machine: Machine) -> None:
        """On a machine that has woken."""
        if self.desktop:
            said = bytearray()
            ending = await machine.run(
                self.desktop, lambda _, data: said.extend(data[: limits.KIB])
            )
            if ending.code:
                last = said[-limits.EXCERPT_BYTES :].decode(errors="replace").strip()
                raise GuestError(f"the desktop did not start: {last}")
        await await_rest(machine)
        await machine.desk.put_out_lamps()


async def await_rest(machine: Machine) -> None:
    """By what QEMU uses of the processor, which needs no help from the guest. Some never rest."""
    process, quiet = await in_thread(machine.domain.process), 0
    most = machine.channel.patience * _REST_PATIENCES[machine.hardware.shape.accelerator]
    deadline = time.monotonic() + most
    while quiet < _LOOKS and time.monotonic() < deadline and not machine.channel.fault:
        process.cpu_percent()
        await asyncio.sleep(_LOOK_SEC)
        is_quiet = process.is_running() and process.cpu_percent() < 100 * _RESTING_SHARE
        quiet = quiet + 1 if is_quiet else 0


class WarmTemplates:
    def __init__(self, state: State, launcher: Launcher) -> None:
        self._state = state
        self._launcher = launcher

    def key(self, startup: Startup) -> str:
        desktop = startup.desktop and asdict(replace(startup.desktop, timeout_sec=0))
        own = [startup.image.record.digest, startup.storage_mb, asdict(startup.persona), desktop]
        return digests.hex_of(digests.of_value([templates.key_of(startup.cold), own]))

    @asynccontextmanager
    async def obtain(self, startup: Startup, patience: float) -> AsyncIterator[Template]:
        key, make = self.key(startup), partial(self._make, startup, patience)
        async with (
            self._state.store("templates").obtain(key, make, templates.is_sound) as folder,
            templates.forking(self._state, startup.cold, folder) as origin,
        ):
            yield Template(key, origin, None, folder / SCRATCH)

    async def _make(self, startup: Startup, patience: float, draft: Path) -> None:
        origin = templates.recording(self._state, startup.cold, draft)
        async with disks.blank(self._state, startup.storage_mb, startup.image) as blank:
            own = Disks.of(startup.image, blank)
            async with self._launcher.launch(origin, own, patience) as machine:
                await machine.wake_on(own, startup.persona)
                await startup.run_in(machine)
                await machine.settle()
                await templates.save(machine, draft)
                await in_thread(shutil.copyfile, machine.hardware.scratch, draft / SCRATCH)
        record = TemplateRecord(shape=origin.shape, made_at=time.time(), self_test_failure=None)
        write_json(draft / RECORD, record)
