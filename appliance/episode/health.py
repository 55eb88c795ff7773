"""Wait for a health check to pass."""

import asyncio
import itertools
import time

from appliance.episode.stages import StageExit, StageLog, Stager
from appliance.errors import TaskError
from appliance.taskspec.model import Healthcheck

_LONGEST_PAUSE_SEC = 0.5


async def await_health(stager: Stager, check: Healthcheck, user: str, cwd: str, log: str) -> None:
    """It is asked more often than its interval says, and has as long as its retries would take."""
    factor, machine = stager.episode.time_factor, stager.where.machine
    command = stager.command(check.argv, user, cwd, {}, check.timeout_sec * factor)
    allowed = check.start_period_sec + check.retries * check.interval_sec
    deadline = time.monotonic() + allowed * factor
    with StageLog(stager.episode, f"{log}.health") as output:
        for tries in itertools.count(1):
            ran = await machine.run(command, output.write)
            ending = StageExit(ran.code, ran.timed_out, command.timeout_sec, output.last)
            if ending.succeeded:
                return
            if tries >= check.retries and time.monotonic() > deadline:
                name = stager.where.blueprint.environment.name
                raise TaskError(ending.explain(f"the health check of {name}"))
            await asyncio.sleep(min(check.interval_sec, _LONGEST_PAUSE_SEC))
