import asyncio
import json
import threading
from functools import partial

import aiohttp
import pytest

from appliance.errors import ProviderError
from appliance.network.gateway.prices import Price
from appliance.records.events import TRANSPORT
from tests import atif
from tests.models.server import MODEL, Fail, Stream
from tests.models.wire import CACHED, INPUT, OUTPUT, Say
from tests.network.conftest import lines
from tests.network.gateways import MESSAGES, open_gateway
from tests.network.sdks import QUESTION, SDKS

SAY = Say("Let me look…", "tide", {"port": "Cádiz"}, thought="Tides, hm.")
HEARD = (SAY.thought, SAY.text, SAY.tool, SAY.arguments, INPUT, OUTPUT)
PRICE = Price(input=2, output=10, cache_read=0.5)
COST = (600 * 2 + 400 * 0.5 + 50 * 10) / 1e6

every_sdk = pytest.mark.parametrize("dialect", SDKS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def gateway(model, tmp_path):
    return partial(open_gateway, model, tmp_path)


@every_sdk
@both_ways
def test_the_official_sdks_accept_the_scripted_server(model, dialect, stream):
    model.script.append(SAY)
    assert SDKS[dialect](model.url, model.key, MODEL, stream) == HEARD


@every_sdk
@both_ways
async def test_a_call_is_pinned_keyed_metered_and_recorded(
    gateway, model, tmp_path, dialect, stream
):
    model.script.append(SAY)
    async with gateway(dialect, price=PRICE) as running:
        token = running.gateway.token
        assert await asyncio.to_thread(SDKS[dialect], running.url, token, "dearer", stream) == HEARD
        running.trajectory.write(usage := running.gateway.meter.usage, interrupted=False)

    (seen,) = model.seen
    assert token not in str(seen)
    assert "dearer" not in str(seen)
    counted = (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens, usage.cost_usd)
    assert counted == (INPUT, CACHED, OUTPUT, COST)
    (call,) = lines(tmp_path / TRANSPORT)
    assert (call["disposition"], call["input_tokens"], call["cost_usd"]) == (
        "forwarded",
        INPUT,
        COST,
    )

    trajectory = atif.parse((tmp_path / "trajectory.json").read_text())
    _, question, step = trajectory.steps
    (used,) = step.tool_calls
    told = (step.reasoning_content, step.message, used.function_name, used.arguments)
    assert (*told, step.metrics.prompt_tokens, step.metrics.completion_tokens) == HEARD
    assert (question.message, trajectory.final_metrics.total_cost_usd) == (QUESTION, COST)


async def test_an_unknown_price_is_not_zero(gateway):
    async with gateway() as running:
        await running.ask()
        assert (running.gateway.meter.usage.input_tokens, running.gateway.meter.usage.cost_usd) == (
            INPUT,
            None,
        )


async def test_a_reply_is_passed_on_before_it_is_whole(gateway, model):
    model.script.append(Stream(SAY, pause := threading.Event()))
    async with gateway() as running, running.post() as response:
        assert b"message_start" in await asyncio.wait_for(response.content.readline(), 20)
        pause.set()
        assert "message_stop" in await response.text()


async def test_hanging_up_does_not_dodge_the_meter(gateway, model):
    model.script.append(Stream(SAY, pause := threading.Event()))
    async with gateway() as running, asyncio.timeout(20):
        async with running.post() as response:
            response.close()
        await asyncio.sleep(0.05)
        pause.set()
        while not running.gateway.meter.calls:
            await asyncio.sleep(0.01)
        assert running.gateway.meter.usage.output_tokens == OUTPUT


async def test_only_the_token_and_only_a_call_get_through(gateway, model):
    async with gateway() as running:
        assert (await running.ask(**{"x-api-key": "guess"}))[0] == 401
        for path in ("/v1/files", "/v1/messages/batches", "/v1/responses", "/v1/messages/%2e%2e/x"):
            assert (await running.ask(MESSAGES, path))[0] == 404
        assert (await running.ask([1]))[0] == 400
        assert (await running.ask(json.loads('{"a":' * 500 + "1" + "}" * 500)))[0] == 400
        assert model.seen == []
        await running.ask(MESSAGES | {"speed": "fast"}, **{"anthropic-beta": "b", "cookie": "c"})
    (seen,) = model.seen
    assert (seen.headers["anthropic-beta"], seen.headers.get("cookie"), seen.body.get("speed")) == (
        "b",
        None,
        None,
    )


async def test_a_key_that_the_provider_repeats_reaches_neither_guest_nor_log(
    gateway, model, tmp_path
):
    model.script.append(Fail(400, f"not with {model.key}"))
    async with gateway() as running:
        status, text = await running.ask()
    assert (status, "not with [key]" in text) == (400, True)
    assert "not with [key]" in (tmp_path / TRANSPORT).read_text()


@pytest.mark.parametrize(
    ("limit", "allowed"),
    [
        ({"max_model_calls": 2}, 2),
        ({"max_turns": 1}, 1),
        ({"max_total_tokens": 1051}, 2),
        ({"max_cost_usd": 2.5 * COST}, 3),
    ],
    ids=str,
)
async def test_a_limit_refuses_the_next_call(gateway, model, tmp_path, limit, allowed):
    model.script += [SAY] * 9
    async with gateway(price=PRICE, **limit) as running:
        assert [(await running.ask())[0] for _ in range(allowed + 1)] == [200] * allowed + [400]
        assert running.gateway.ended.result().name in limit
    assert len(model.seen) == allowed
    assert lines(tmp_path / TRANSPORT)[-1]["refusal_limit"] in limit


async def test_calls_made_at_once_cannot_overrun_their_limit(gateway, model):
    async with gateway(max_model_calls=3) as running:
        await asyncio.gather(*(running.ask() for _ in range(20)))
    assert len(model.seen) == 3


async def test_an_outage_is_waited_out_as_the_provider_asks_and_costs_the_agent_no_time(
    gateway, model
):
    model.script += [Fail(429, headers={"Retry-After": "1"}), Fail(529), SAY]
    async with gateway() as running:
        assert (await running.ask())[0] == 200
        first, second, third = (seen.at for seen in model.seen)
        assert second - first >= 1
        assert 1.7 <= running.clock.lost_sec <= third - first + 0.5
        assert running.gateway.meter.calls == 1


@pytest.mark.parametrize(
    "outage", [Fail(503), Fail(401), Fail(429, headers={"Retry-After": "3600"})], ids=str
)
async def test_a_provider_that_stays_down_ends_the_turn(gateway, model, outage):
    model.outage = outage
    async with gateway(outage_sec=0.6) as running:
        assert (await running.ask())[0] == 503
        assert isinstance(running.gateway.ended.result(), ProviderError)


async def test_a_request_that_breaks_a_working_provider_is_no_outage(gateway, model):
    model.script += [Fail(500)] * 9
    async with gateway(outage_sec=0.6) as running:
        assert (await running.ask())[0] == 500
        assert model.seen[-1].is_probe
        assert (running.gateway.ended.done(), running.clock.lost_sec) == (False, 0)


async def test_a_rate_limit_that_an_agent_used_up_is_no_outage(gateway, model):
    model.outage = Fail(429)
    async with gateway() as running:
        asyncio.get_running_loop().call_later(0.3, setattr, model, "outage", None)
        assert await running.gateway.check_provider()
    assert len(model.seen) > 1


async def test_a_reply_that_breaks_off_does_not_look_whole(gateway, model, tmp_path):
    model.script.append(Stream(SAY, breaks=True))
    async with gateway() as running:
        with pytest.raises(aiohttp.ClientPayloadError):
            await running.ask()
    (call,) = lines(tmp_path / TRANSPORT)
    assert (call["disposition"], call["input_tokens"]) == ("failed", INPUT)


async def test_a_trajectory_stays_valid_and_small_past_its_limit(gateway, model, tmp_path):
    model.script += [Say("x" * 5000, "tide", {"port": "y" * 5000})] * 20
    async with gateway(room=25_000) as running:
        for _ in range(20):
            await running.ask()
        running.trajectory.write(running.gateway.meter.usage, interrupted=False)
    trajectory = atif.parse(text := (tmp_path / "trajectory.json").read_text())
    assert (len(trajectory.steps), trajectory.extra["ale"]["incomplete_reason"]) == (
        22,
        "size_limit",
    )
    assert len(text) < 50_000
