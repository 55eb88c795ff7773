"""What the episodes of one process share."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from appliance.host.state import State
from appliance.imaging.library import BuildLog, Library
from appliance.policy.model import Policy
from appliance.records.keys import Keyring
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

    async def upstream(self, provider: "Provider") -> "Upstream":
        from appliance.network.gateway.upstream import Upstream  # its HTTP client is slow to load

        if provider not in self._upstreams:
            self._upstreams[provider] = await self._open.enter_async_context(Upstream(provider))
        return self._upstreams[provider]
