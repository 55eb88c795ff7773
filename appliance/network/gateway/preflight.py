"""Before a run: one small call, so that a wrong key or model fails in seconds."""

import asyncio
import time

from appliance.errors import CallError, RefusedError
from appliance.network.gateway.backoff import Backoff
from appliance.network.gateway.upstream import Upstream, may_pass
from appliance.records.dialogue import Reply

_RETRY_SEC = 4


async def preflight(upstream: Upstream, effort: str | None, *, needs_usage: bool) -> None:
    provider = upstream.provider
    asked = f"{provider.model} at {provider.base_url}"
    try:
        reply = await _probe(upstream, effort)
    except CallError as error:
        if error.status == 429 and may_pass(error):
            return  # the key and the model were accepted, and the gateway waits out a busy minute
        raise RefusedError(f"{asked}: {error}\n{_advice(error, provider.key_variable)}") from None
    if needs_usage and not reply.tokens:
        raise RefusedError(f"{asked} reports no usage, so a token or cost budget cannot be kept")


async def _probe(upstream: Upstream, effort: str | None) -> Reply:
    backoff, started = Backoff(_RETRY_SEC), time.monotonic()
    while True:
        try:
            return await upstream.probe(effort)
        except CallError as error:
            if not (delay := may_pass(error) and backoff.delay(started, error.retry_after)):
                raise
        await asyncio.sleep(delay)


def _advice(error: CallError, key_variable: str | None) -> str:
    if error.status in (401, 403):
        if key_variable:
            return f"check the key in {key_variable}"
        return "no key was sent; name its variable with --api-key-env"
    if may_pass(error):
        return "check --base-url and --dialect, and that the server is up"
    return "check --model, --base-url, --dialect and --effort"
