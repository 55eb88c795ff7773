"""Machines on request: forked from a template, or resumed from a snapshot's memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import BuildLog, Library
from appliance.vm import accelerator
from appliance.vm.accelerator import Choice
from appliance.vm.definition import Shape
from appliance.vm.disks import Disks
from appliance.vm.launcher import Launcher, Origin
from appliance.vm.machine import PLAIN, Machine, Persona
from appliance.vm.templates import Template, Templates


class Hypervisor:
    """Keeps each template's memory loaded from its first use until the hypervisor closes."""

    def __init__(
        self, launcher: Launcher, templates: Templates, boot: Image, choice: Choice, patience: float
    ) -> None:
        self.boot = boot
        self.choice = choice
        self.versions = launcher.daemon.versions
        self._launcher = launcher
        self._templates = templates
        self._patience = patience
        self._loaded: dict[Shape, Template] = {}
        self._loading = asyncio.Lock()
        self._leases = AsyncExitStack()

    @classmethod
    @asynccontextmanager
    async def open(cls, state: State, patience: float, log: BuildLog) -> AsyncIterator[Self]:
        library = Library(state)
        async with (
            library.recipe(recipes.BASE, log) as base,
            library.recipe(recipes.BOOT, log) as boot,
        ):
            launcher = await in_thread(Launcher, state)
            try:
                choice = await accelerator.choose(state, launcher, boot)
                self = cls(launcher, Templates(state, launcher, boot, base), boot, choice, patience)
                async with self._leases:
                    yield self
            finally:
                launcher.daemon.connection.close()

    async def template(
        self, cpus: int, memory_mb: int, display: tuple[int, int] | None = None
    ) -> Template:
        shape = Shape(
            accelerator=self.choice.accelerator, cpus=cpus, memory_mb=memory_mb, display=display
        )
        if shape not in self._loaded:
            async with self._loading:
                if shape not in self._loaded:
                    lease = self._templates.obtain(shape, self._patience)
                    self._loaded[shape] = await self._leases.enter_async_context(lease)
        return self._loaded[shape]

    @asynccontextmanager
    async def machine(
        self,
        origin: Origin,
        disks: Disks,
        console: bytearray | None = None,
        persona: Persona = PLAIN,
    ) -> AsyncIterator[Machine]:
        """A machine with its disks mounted, fresh entropy and the right time."""
        async with self._launcher.launch(origin, disks, self._patience, console) as machine:
            await machine.wake(disks, persona)
            yield machine
