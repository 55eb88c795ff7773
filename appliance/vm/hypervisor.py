"""Machines on request: forked from a template, or resumed from a snapshot's memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import BuildLog, Library
from appliance.vm import accelerator
from appliance.vm.accelerator import Choice
from appliance.vm.assembly import Origin
from appliance.vm.definition import Shape
from appliance.vm.disks import Disks
from appliance.vm.launcher import Launcher
from appliance.vm.machine import PLAIN, Machine, Persona
from appliance.vm.templates import Template, Templates
from appliance.vm.warm import Startup, WarmTemplates

_IDLE_WARM_TEMPLATES = 2


@dataclass
class _Warm:
    template: Template | None = None
    users: int = 0
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)
    lease: AsyncExitStack = field(default_factory=AsyncExitStack)


class Hypervisor:
    """Keeps each template's memory loaded from its first use until the hypervisor closes."""

    def __init__(
        self,
        state: State,
        launcher: Launcher,
        boot: Image,
        base: Image,
        choice: Choice,
        patience: float,
    ) -> None:
        self.boot = boot
        self.choice = choice
        self.versions = launcher.daemon.versions
        self.launcher = launcher
        self.patience = patience
        self._templates = Templates(state, launcher, boot, base)
        self._warm_templates = WarmTemplates(state, launcher)
        self._warm: dict[str, _Warm] = {}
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
                self = cls(state, launcher, boot, base, choice, patience)
                async with self._leases:
                    self._leases.push_async_callback(self._unload, 0)
                    yield self
            finally:
                launcher.daemon.connection.close()

    def shape(
        self,
        cpus: int,
        memory_mb: int,
        display: tuple[int, int] | None = None,
        has_input: bool = False,
    ) -> Shape:
        how = self.choice.accelerator
        return Shape(
            accelerator=how, cpus=cpus, memory_mb=memory_mb, display=display, has_input=has_input
        )

    async def template(self, shape: Shape) -> Template:
        if shape not in self._loaded:
            async with self._loading:
                if shape not in self._loaded:
                    lease = self._templates.obtain(shape, self.patience)
                    self._loaded[shape] = await self._leases.enter_async_context(lease)
        return self._loaded[shape]

    @asynccontextmanager
    async def warm_template(self, startup: Startup) -> AsyncIterator[Template]:
        """A run may have any number of these, so only the last few that it used stay loaded."""
        key = self._warm_templates.key(startup)
        self._warm[key] = warm = self._warm.pop(key, None) or _Warm()
        warm.users += 1
        try:
            async with warm.loading:
                if not warm.template:
                    lease = self._warm_templates.obtain(startup, self.patience)
                    warm.template = await warm.lease.enter_async_context(lease)
            yield warm.template
        finally:
            warm.users -= 1
            await self._unload(_IDLE_WARM_TEMPLATES)

    async def _unload(self, kept: int) -> None:
        idle = [key for key, warm in self._warm.items() if not warm.users]
        for warm in [self._warm.pop(key) for key in idle[: max(len(idle) - kept, 0)]]:
            await warm.lease.aclose()

    @asynccontextmanager
    async def machine(
        self,
        origin: Origin,
        disks: Disks,
        console: bytearray | None = None,
        persona: Persona = PLAIN,
    ) -> AsyncIterator[Machine]:
        """A machine with its disks mounted, fresh entropy and the right time."""
        async with self.launcher.launch(origin, disks, self.patience, console) as machine:
            await machine.wake_on(disks, persona)
            yield machine
