"""The agent phase. However the agent ends, its work goes on to be graded."""

import asyncio
import traceback
from collections.abc import Awaitable
from contextlib import AsyncExitStack, closing
from typing import Any

from appliance import limits
from appliance.episode.networks import networked
from appliance.episode.screens import recording
from appliance.episode.session import AgentSession
from appliance.episode.stages import StageExit, StageLog, Stager
from appliance.errors import AleError, CallError, GuestError, TaskError, innermost
from appliance.harnesses.agent import Agent
from appliance.host.threads import to_completion
from appliance.network.gateway.clock import Clock
from appliance.records.result import Failure, Status
from appliance.records.trajectory import Trajectory


async def let_act(agent: Agent, stager: Stager) -> Failure | None:
    """How the agent failed, or None if it stopped by itself."""
    episode, rules = stager.episode, stager.episode.engine.policy.rules
    asked = min(episode.step.agent_timeout_sec, rules.time.max_agent_sec)
    allowed = episode.deadline("agent", asked, scaled=agent.harness.is_reference)
    room, instruction = rules.output.trajectory_mb * limits.MIB, episode.step.instruction
    if trajectory := episode.trajectory:
        trajectory.instruct(instruction)
    else:
        trajectory = Trajectory(
            episode.folder, episode.lock.agent, instruction, episode.events, room
        )
        episode.trajectory = trajectory
    # Outages can at most double the agent's time: it may be able to bring them about.
    clock = Clock(allowed, most_lost_sec=max(allowed, rules.time.provider_outage_sec))
    was_interrupted, episode.steering.clock = True, clock
    try:
        with closing(clock), StageLog(episode, "agent") as log:
            failure = await _take_turn(agent, stager, clock, log, trajectory)
        was_interrupted = failure is not None
        episode.outcome.failure = episode.outcome.failure or failure
        return failure
    except GuestError as error:
        raise TaskError(f"the agent could not be started: {error}") from None
    finally:
        episode.steering.clock = None
        trajectory.write(episode.usage, was_interrupted)
        if episode.step.name:
            trajectory.write_turn(episode.step_trajectory)


async def _take_turn(
    agent: Agent, stager: Stager, clock: Clock, log: StageLog, trajectory: Trajectory
) -> Failure | None:
    async with AsyncExitStack() as stack:
        network = stager.episode.step.agent_network
        stager = await stack.enter_async_context(networked(stager, "agent", network))
        await stack.enter_async_context(recording(stager.episode, stager.where.shown))
        session = AgentSession(stager, clock, log, trajectory)
        stops: list[asyncio.Future[Any]] = [clock.has_run_out]
        if bundle := stager.where.blueprint.bundle:
            await session.machine.mount_bundle(bundle)
        await session.machine.begin_agent()
        if agent.model:
            # Only now, as the HTTP client is slow to load.
            from appliance.episode.model import as_the_gateway_saw_it, open_gateway

            opening = open_gateway(stager, agent.model, clock, trajectory)
            session.gateway, session.model = await stack.enter_async_context(opening)
            stops.append(session.gateway.ended)
        error = await _until(stops, agent.harness.act(session))
    failure = _own_failure(session, error, clock, log)
    if not session.gateway:
        return failure
    return await as_the_gateway_saw_it(stager.episode, session.gateway, failure)


async def _until(stops: list[asyncio.Future[Any]], acting: Awaitable[None]) -> BaseException | None:
    """What the harness raised, if anything. At a stop it is cancelled, which ends its commands."""
    work = asyncio.ensure_future(acting)
    try:
        await asyncio.wait([work, *stops], return_when=asyncio.FIRST_COMPLETED)
    finally:
        work.cancel()
        await to_completion(asyncio.wait([work]))
    if work.cancelled():
        return asyncio.CancelledError()
    return (error := work.exception()) and innermost(error)


def _own_failure(
    session: AgentSession, error: BaseException | None, clock: Clock, log: StageLog
) -> Failure | None:
    match error:
        case asyncio.CancelledError():
            stopped = StageExit(0, True, clock.seconds, log.last)
            return Failure.of_agent(Status.TIMEOUT, "AgentTimeout", stopped.explain("the agent"))
        case GuestError() if session.has_begun:
            return Failure.of_agent(
                Status.AGENT_ERROR, "MachineWrecked", f"while the agent ran, {error}"
            )
        case CallError():
            return Failure.of_agent(
                Status.AGENT_ERROR, "AgentFailed", f"the model refused a call: {error}"
            )
        case AleError():
            raise error
        case BaseException():  # a model's output can crash a harness, so that is no broken run
            trace = "".join(traceback.format_exception(error))[-limits.EXCERPT_BYTES :]
            return Failure.of_agent(
                Status.AGENT_ERROR, "HarnessCrashed", f"the harness crashed:\n{trace}"
            )
    if session.last and session.last.code:
        ending = StageExit(session.last.code, False, clock.seconds, log.last)
        return Failure.of_agent(Status.AGENT_ERROR, "AgentFailed", ending.explain("the agent"))
    return None
