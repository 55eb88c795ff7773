"""Start what a container runs by itself: its ENTRYPOINT, and its sidecars in their order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from graphlib import TopologicalSorter
from math import inf
from typing import Any

from appliance.episode.health import await_health
from appliance.episode.networks import trusting_the_site
from appliance.episode.stages import StageExit, StageLog, Stager
from appliance.errors import AleError, TaskError
from appliance.taskspec.model import KEEP_ALIVE, MAIN, Condition, Container
from appliance.vm.channel import Job

_SLEEP = KEEP_ALIVE[-1].split()
_MAINS_IDLE_SEC, _SIDECARS_IDLE_SEC = 5, 1
"""How long a machine must be idle to count as started."""
_MOST_START_SEC = 5


async def start_containers(stager: Stager, log: str) -> None:
    """They run on afterwards, and what they print then is not kept."""
    services = {}
    for name, where in stager.where.members.items():
        own = stager if name == MAIN else Stager(stager.episode, where, stager.account)
        if where.blueprint.environment.container:
            services[name] = _Service(own, f"{log}.{name}")
    order = TopologicalSorter({name: each.container.depends_on for name, each in services.items()})
    async with AsyncExitStack() as stack:
        for name in order.static_order():
            for other, condition in services[name].container.depends_on.items():
                await services[other].reach(condition)
            await stack.enter_async_context(services[name].running())
        for service in services.values():
            await service.reach("service_started")


class _Service:
    def __init__(self, stager: Stager, log: str) -> None:
        config = stager.where.blueprint.image.record.config
        self.container = container = stager.where.blueprint.environment.container or Container()
        self._stager = stager
        self._log = log
        self._check = replace(config.healthcheck, **container.health)
        self._exit: asyncio.Future[StageExit] = asyncio.Future()
        self._is_up = False
        entrypoint, command = container.entrypoint, container.command
        if command is None:
            command = config.command if entrypoint is None else ()
        argv = (*(config.entrypoint if entrypoint is None else entrypoint), *command)
        self._argv = () if argv == KEEP_ALIVE else argv

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if not self._argv:
            yield
            return
        stager, blueprint = self._stager, self._stager.where.blueprint
        if self.container.name != MAIN and blueprint.environment.network.mode != "no-network":
            stager = self._stager = await trusting_the_site(stager)
        command = stager.command(self._argv, blueprint.user, blueprint.workdir, {}, inf)
        with (
            StageLog(stager.episode, self._log) as log,
            stager.where.machine.start(replace(command, restart=self.container.restart)) as job,
        ):
            self._exit = following = asyncio.ensure_future(_follow(job, log))
            try:
                yield
                job.detach()
                await following
            finally:
                following.cancel()
                with suppress(AleError, asyncio.CancelledError):
                    await following

    async def reach(self, condition: Condition) -> None:
        """As with `compose up --wait`, one that has a health check has started when it passes."""
        if condition == "service_healthy" and not self._check.argv:
            raise TaskError(f"the service {self.container.name} has no health check to wait for")
        waits: list[asyncio.Future[Any]] = [self._exit]
        if condition != "service_completed_successfully":
            waits.append(asyncio.ensure_future(self._come_up()))
        elif not self._argv:
            raise TaskError(f"the service {self.container.name} runs nothing that could complete")
        try:
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits[1:]:
                wait.cancel()
        for ending in filter(None, (each.result() for each in done)):
            if ending.code or condition == "service_healthy":
                raise TaskError(ending.explain(f"the service {self.container.name}"))

    async def _come_up(self) -> None:
        """With no check, an agent that is ready at once must not race a start that takes time."""
        stager, blueprint = self._stager, self._stager.where.blueprint
        if self._is_up:
            return
        if self._check.argv:
            await await_health(stager, self._check, blueprint.user, blueprint.workdir, self._log)
        elif self._argv:
            idle = _MAINS_IDLE_SEC if self.container.name == MAIN else _SIDECARS_IDLE_SEC
            most = idle + _MOST_START_SEC * stager.episode.time_factor
            await stager.where.machine.await_rest(idle, _SLEEP, most)
        self._is_up = True


async def _follow(job: Job, log: StageLog) -> StageExit:
    async for frame in job:
        log.write(frame.kind, frame.payload)
    assert job.ending
    code = job.ending.code or bool(job.error)
    return StageExit(code, False, inf, job.error or log.last)
