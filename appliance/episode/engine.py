"""What the episodes of one process share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Self

from appliance.host.state import State
from appliance.imaging.image import Image
from appliance.imaging.library import BuildLog, Library
from appliance.importing import layers
from appliance.importing.workshop import Means
from appliance.policy.model import Policy
from appliance.records.keys import Keyring
from appliance.taskspec.model import Environment
from appliance.vm import cgroups
from appliance.vm.hypervisor import Hypervisor
from appliance.vm.snapshots import Snapshots

if TYPE_CHECKING:
    from appliance.network.gateway.provider import Provider
    from appliance.network.gateway.upstream import Upstream


class Engine:
    def __init__(self, state: State, policy: Policy, *, allows_stand_ins: bool = False) -> None:
        for site in policy.sites if allows_stand_ins else ():
            site.require_permitted("--stand-ins", "stand_ins")
        self.allows_stand_ins = allows_stand_ins
        self.state = state
        self.policy = policy
        self.library = Library(state)
        self.snapshots = Snapshots(state)
        self.keyring = Keyring(state.keys)
        self.signing_key = self.keyring.signing_key()
        self._hypervisor: Hypervisor | None = None
        self._upstreams: dict[Provider, Upstream] = {}
        self._opening = asyncio.Lock()
        self._open = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.state.workspace.sweep()
        cgroups.sweep()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.aclose()

    async def hypervisor(self, log: BuildLog) -> Hypervisor:
        """Opened by the first episode to need it, whose record then tells if that fails."""
        async with self._opening:
            if not self._hypervisor:
                opening = Hypervisor.open(self.state, self.policy.rules.time.guest_silence_sec, log)
                self._hypervisor = await self._open.enter_async_context(opening)
            return self._hypervisor

    @asynccontextmanager
    async def image(
        self, name: str, environment: Environment, log: BuildLog, *, stand_ins: bool
    ) -> AsyncIterator[Image]:
        """Built, or else imported and given the task's layer."""
        if (source := environment.image).imported:
            size = environment.whole_cpus, environment.memory_mb
            means = Means(self.state, await self.hypervisor(log), self.policy, *size)
            lease: AbstractAsyncContextManager[Image] = layers.image_for(
                means, name, source, partial(log, name)
            )
        else:
            lease = self.library.for_task(name, source, log, stand_ins=stand_ins)
        async with lease as image:
            yield image

    async def upstream(self, provider: "Provider") -> "Upstream":
        from appliance.network.gateway.upstream import Upstream  # its HTTP client is slow to load

        if provider not in self._upstreams:
            self._upstreams[provider] = await self._open.enter_async_context(Upstream(provider))
        return self._upstreams[provider]
