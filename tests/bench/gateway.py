"""The time to a reply's first bytes through the gateway, beside the same call made directly."""

import asyncio
import json
import multiprocessing
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from aiohttp import web

from appliance import limits
from tests.bench.baseline import free_port
from tests.bench.table import duration, row
from tests.models import wire
from tests.network.gateways import open_gateway

CALLS = 200
TURNS = (1, 100, 400)


def _serve(port):
    """In a process of its own, and with no work to do."""
    events = wire.anthropic(wire.Say("Hello.", "shell", {"command": "ls"}), "model")[1]
    first, *rest = map(wire.as_event, events)

    async def answer(request):
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(first)
        await asyncio.sleep(0.01)
        await response.write_eof(b"".join(rest))
        return response

    app = web.Application(client_max_size=limits.MODEL_REQUEST_BYTES)
    app.router.add_post("/v1/messages", answer)
    web.run_app(app, host="127.0.0.1", port=port, print=None)


def _request(turns):
    """An agent's history: a long system prompt, and 4 kB of output in each turn."""
    call = {"type": "tool_use", "id": "toolu_", "name": "shell", "input": {"command": "make"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "toolu_",
        "content": 'a "line" of output\n' * 200,
    }
    turn = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    body = {
        "model": "model",
        "stream": True,
        "system": "Be good. " * 3000,
        "messages": turn * turns,
    }
    return json.dumps(body).encode()


async def _first_bytes(running, url, body):
    started, headers = time.perf_counter(), {"x-api-key": running.gateway.token}
    async with running.http.post(
        f"{url}/v1/messages", data=memoryview(body), headers=headers
    ) as response:
        assert b"message_start" in await response.content.readany()
        seconds = time.perf_counter() - started
        await response.read()
    return seconds


async def _measure(url, folder):
    model = SimpleNamespace(model="model", url=url, key="key")
    async with open_gateway(model, folder, room=limits.GIB) as running:
        for body in map(_request, TURNS):
            pairs = [
                [await _first_bytes(running, to, body) for to in (running.url, url)]
                for _ in range(CALLS)
            ]
            ours, theirs = map(median, zip(*pairs, strict=True))
            name, added = f"First token, request of {len(body) // 1000:,} kB", ours - theirs
            row(
                name,
                duration(ours),
                duration(theirs),
                f"+{duration(added)}",
                "+5 ms",
                added < 0.005,
            )


def measure(state, options):
    server = multiprocessing.Process(target=_serve, args=[port := free_port()])
    server.start()
    try:
        time.sleep(1)
        with TemporaryDirectory() as folder:
            asyncio.run(_measure(f"http://127.0.0.1:{port}", Path(folder)))
    finally:
        server.kill()
