"""The agent's access to its model: opened for its phase, and closed before the snapshot."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from appliance.episode.episode import Episode
from appliance.episode.stages import Stager
from appliance.errors import ProviderError
from appliance.harnesses.agent import Model
from appliance.harnesses.base import ModelAccess
from appliance.network.gateway import server
from appliance.network.gateway.clock import Clock
from appliance.network.gateway.gateway import Gateway, Terms
from appliance.network.gateway.meter import Meter
from appliance.network.gateway.upstream import blames_provider
from appliance.records.result import Failure, Flag, Status
from appliance.records.runlock import GatewayIdentity
from appliance.records.trajectory import Trajectory
from appliance.vm import forwards
from guest_agent.wire import LOOPBACK

GATEWAY_PORT = 741


@asynccontextmanager
async def open_gateway(
    stager: Stager, model: Model, clock: Clock, trajectory: Trajectory
) -> AsyncIterator[tuple[Gateway, ModelAccess]]:
    episode, provider = stager.episode, model.provider
    has_web = episode.step.agent_network.mode == "public"
    terms = Terms(has_web, episode.engine.policy.rules.time.provider_outage_sec, clock)
    upstream = await episode.engine.upstream(provider)
    episode.meter = meter = episode.meter or Meter(model.budget, model.price)
    gateway = Gateway(upstream, meter, terms, episode.events.transport, trajectory)
    access = ModelAccess(
        name=provider.model,
        dialect=provider.dialect.name,
        url=f"http://{LOOPBACK}:{GATEWAY_PORT}",
        token=gateway.token,
        effort=model.effort,
        max_turns=model.budget.max_turns,
        context_tokens=model.context_tokens,
        has_web=has_web,
    )
    try:
        channel = stager.where.machine.channel
        async with forwards.listen(channel, GATEWAY_PORT, partial(server.serve, gateway)):
            yield gateway, access
    finally:
        before = episode.lock.gateway.waited_sec if episode.lock.gateway else 0
        episode.note(
            gateway=GatewayIdentity(
                dialect=access.dialect,
                base_url=provider.base_url,
                limits=model.budget,
                price=model.price.model_dump(exclude_none=True) if model.price else None,
                web_tools=has_web,
                waited_sec=round(before + clock.lost_sec, 1),
            )
        )


async def as_the_gateway_saw_it(
    episode: Episode, gateway: Gateway, failure: Failure | None
) -> Failure | None:
    """This outranks how the harness ended. Raises ProviderError: an outage is no agent's zero."""
    reply, error = gateway.last_reply, gateway.last_error
    is_unfinished = failure or not reply or reply.tool_calls
    if (
        is_unfinished
        and error
        and blames_provider(error)
        and not gateway.ended.done()
        and await gateway.check_provider()
    ):
        message = f"the provider works, but failed the agent's last call: {error}"
        episode.flag(Flag(code="provider_error", message=message))
    if gateway.ended.done():
        if isinstance(cause := gateway.ended.result(), ProviderError):
            raise cause
        episode.note(termination=cause)
        return Failure.of_agent(Status.BUDGET_EXCEEDED, "LimitReached", str(cause))
    if not reply and (why := error or (failure and failure.message)):
        raise ProviderError(f"the harness never got a reply from the model: {why}")
    if reply and reply.stop == "refusal":
        return Failure.of_agent(
            Status.REFUSED, "ModelRefused", f"the model declined: {reply.text:.500}"
        )
    return failure
