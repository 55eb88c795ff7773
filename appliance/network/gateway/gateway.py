"""One episode's use of a model: each call is checked, forwarded, metered and recorded."""

import asyncio
import itertools
import secrets
import time
from dataclasses import dataclass
from typing import Protocol

from appliance import digests, limits
from appliance.errors import CallError, ProviderError
from appliance.network.dialects.reading import tables
from appliance.network.gateway.backoff import Backoff
from appliance.network.gateway.clock import Clock
from appliance.network.gateway.meter import Meter
from appliance.network.gateway.upstream import (
    Answer,
    Audience,
    Call,
    Upstream,
    blames_provider,
    may_pass,
)
from appliance.records.dialogue import Reply
from appliance.records.events import Trace
from appliance.records.runlock import Termination
from appliance.records.trajectory import Trajectory


class Caller(Audience, Protocol):
    @property
    def has_begun(self) -> bool:
        """Once it has been given a part of a reply, the gateway cannot try again for it."""

    @property
    def has_left(self) -> bool: ...


@dataclass(frozen=True)
class Terms:
    web: bool
    """Whether the provider may search and fetch for the agent."""
    outage_sec: float
    clock: Clock


class Gateway:
    def __init__(
        self, upstream: Upstream, meter: Meter, terms: Terms, trace: Trace, trajectory: Trajectory
    ) -> None:
        self.upstream = upstream
        self.meter = meter
        self.token = f"ale-{secrets.token_urlsafe(24)}"
        self.slots = asyncio.Semaphore(limits.MODEL_CALLS_AT_ONCE)
        self.ended: asyncio.Future[Termination | ProviderError] = asyncio.Future()
        """Set when the agent must stop: at a limit, or because the provider is gone."""
        self.last_reply: Reply | None = None
        self.last_error: CallError | None = None
        """That of the latest call, if it failed."""
        self._terms = terms
        self._trace = trace
        self._trajectory = trajectory
        self._backoff = Backoff(terms.outage_sec)
        self._numbers = itertools.count(1)

    async def forward(self, call: Call, caller: Caller | None = None) -> Reply:
        """Raises CallError, which is for the agent to see."""
        provider, call_id = self.upstream.provider, f"call-{next(self._numbers)}"
        provider.dialect.pin(call.body, provider.model)
        self._admit(call, call_id)
        self.meter.under_way += call.route.is_metered
        try:
            return await self._persist(call, call_id, caller)
        finally:
            self.meter.under_way -= call.route.is_metered

    def _admit(self, call: Call, call_id: str) -> None:
        dialect = self.upstream.provider.dialect
        if self.ended.done():
            raise CallError(400, "ale: the agent's turn is over")
        if self._trace.is_full:
            self._end(Termination(name="log_mb", configured_value=None, observed_value=None))
            raise CallError(400, "ale: the log of model calls is full")
        if objection := next(dialect.objections(call.body, self._terms.web), None):
            self._log(call, call_id, "refused", refusal_reason=objection)
            self.last_error = CallError(400, f"ale: this episode may not use {objection}")
            raise self.last_error
        if not call.route.is_metered:
            return
        position = len(tables(call.body.get(dialect.history_key)))
        self._trajectory.heard(dialect.news(call.body), position)
        if limit := self.meter.limit_reached():
            self._log(call, call_id, "refused", refusal_limit=limit.name)
            self._end(limit)
            raise CallError(400, f"ale: {limit}")

    async def _persist(self, call: Call, call_id: str, caller: Caller | None) -> Reply:
        """Try until the provider answers, or is shown to be gone, or the request to be at fault."""
        lost = 0.0
        while True:
            started = time.monotonic()
            try:
                reply = await self._attempt(call, call_id, caller)
            except CallError as error:
                self.last_error = error
                if (caller and caller.has_begun) or not (
                    call.route.is_metered and blames_provider(error)
                ):
                    raise
                if not (
                    delay := may_pass(error) and self._backoff.delay(started, error.retry_after)
                ):
                    if not await self.check_provider():
                        raise CallError(503, "ale: the model's provider is failing") from None
                    self._terms.clock.count(lost)
                    raise
                lost += self._terms.clock.stop(started, time.monotonic() + delay)
                await asyncio.sleep(delay)
                if caller and caller.has_left:
                    raise
            else:
                self._backoff.reset()
                self.last_error = None
                return reply

    async def check_provider(self) -> bool:
        """An agent can make its own requests fail, and use up a minute's rate limit.

        Only the gateway's own call, failing until the patience is spent, proves an outage.
        """
        while True:
            started = time.monotonic()
            try:
                await self.upstream.probe()
                self._backoff.reset()
                return True
            except CallError as error:
                delay = may_pass(error) and self._backoff.delay(started, error.retry_after)
                if not delay:
                    asked = f"{self.upstream.provider.model} at {self.upstream.provider.base_url}"
                    self._end(ProviderError(f"{asked} is failing: {error}"))
                    return False
            await asyncio.sleep(delay)

    async def _attempt(self, call: Call, call_id: str, caller: Caller | None) -> Reply:
        answer, started = Answer(self.upstream.provider), time.monotonic()
        failure: CallError | None = None
        try:
            await self.upstream.attempt(call, answer, caller)
        except CallError as error:
            failure = error
            raise
        finally:  # a reply that the end of the phase cuts short has still been paid for
            self._settle(call, call_id, answer, failure, time.monotonic() - started)
        return answer.reply

    def _settle(
        self, call: Call, call_id: str, answer: Answer, failure: CallError | None, seconds: float
    ) -> None:
        reply, cost = answer.reply, None
        is_whole = not failure and bool(reply.stop or not call.route.is_metered)
        if call.route.is_metered and (is_whole or reply.tokens):
            is_turn = self.upstream.provider.dialect.is_turn(call.body)
            cost = self.meter.add(reply, is_turn=is_turn)
            self._trajectory.replied(reply, call_id, cost)
            self.last_reply = (
                reply if is_whole and (is_turn or not self.last_reply) else self.last_reply
            )
        tokens = vars(reply.tokens) if reply.tokens else {}
        self._log(
            call,
            call_id,
            "forwarded" if is_whole else "failed",
            response_digest=digests.of_bytes(bytes(answer.data)) if answer.data else None,
            provider_response_id=reply.id[:200] or None,
            **{f"{kind}_tokens": number for kind, number in tokens.items()},
            cost_usd=cost,
            stop_reason=reply.stop,
            latency_ms=round(1000 * seconds),
            upstream_status=failure.status if failure else 200 if answer.data else None,
            upstream_error=failure and str(failure),
            totals=self.meter.usage.model_dump(),
        )

    def _log(self, call: Call, call_id: str, disposition: str, **fields: object) -> None:
        self._trace.record(
            "call",
            call_id=call_id,
            model=self.upstream.provider.model,
            purpose="agent" if call.route.is_metered else "count",
            request_digest=digests.of_bytes(call.data),
            disposition=disposition,
            **fields,
        )

    def _end(self, cause: Termination | ProviderError) -> None:
        if not self.ended.done():
            self.ended.set_result(cause)
