"""A model server on loopback that answers from a script."""

import asyncio
import json
import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace

from aiohttp import web

from tests.models import wire
from tests.models.wire import Say

MODEL = "scripted-1"
KEY_VARIABLE = "SCRIPTED_API_KEY"

ROUTES = {
    "/v1/messages": wire.anthropic,
    "/v1/responses": wire.responses,
    "/v1/chat/completions": wire.chat,
    "/{version}/models/{model}:{method}": wire.gemini,
}


@dataclass
class Fail:
    status: int
    message: str = "it failed"
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """A reply that pauses after its first event, or breaks off before its last ones."""

    say: Say
    pause: threading.Event | None = None
    breaks: bool = False


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def is_probe(self):
        return '"Say OK."' in self.text

    @property
    def is_errand(self):
        """Such as a program's request for its session's title."""
        return isinstance(self.body.get("tool_choice"), dict)


class ModelServer:
    """Each of an agent's calls takes the script's next entry, which may be a function of it."""

    def __init__(self, model=MODEL):
        self.model = model
        self.key = f"sk-{secrets.token_hex(20)}"
        self.script = deque()
        self.seen = []
        self.outage = None
        """Set to a Fail, to fail every call."""

    @property
    def calls(self):
        return [seen for seen in self.seen if not (seen.is_probe or seen.is_errand)]

    @property
    def options(self):
        """For `ale run`, which also needs `variables`."""
        return ("--model", self.model, "--base-url", self.url, "--api-key-env", KEY_VARIABLE)

    @property
    def variables(self):
        return {KEY_VARIABLE: self.key}

    def __enter__(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/messages/count_tokens", self._count)
        for path in ROUTES:
            app.router.add_post(path, self._handle)
        self._loop, self._runner = (
            asyncio.new_event_loop(),
            web.AppRunner(app, shutdown_timeout=0.1),
        )
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._await(self._runner.setup())
        self._await(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    def __exit__(self, *_):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _count(self, request):
        return web.json_response({"input_tokens": 100})

    async def _handle(self, request):
        body = await request.json()
        seen = Seen(request.path, {k.lower(): v for k, v in request.headers.items()}, body)
        self.seen.append(seen)
        model = request.match_info.get("model") or body.get("model")
        entry = self._refusal(seen, model) or self._next(seen)
        if isinstance(entry, Fail):
            error = {"type": "error", "error": {"type": "api_error", "message": entry.message}}
            return web.json_response(error, status=entry.status, headers=entry.headers)
        stream = entry if isinstance(entry, Stream) else Stream(entry)
        dialect = ROUTES[request.match_info.route.resource.canonical]
        whole, events = dialect(replace(stream.say, id=f"{len(self.seen):06}"), model)
        if not (body.get("stream") or "stream" in request.match_info.get("method", "")):
            return web.json_response(whole)
        if dialect is wire.chat and not body.get("stream_options", {}).get("include_usage"):
            del events[-2]
        return await _stream(request, stream, events)

    def _refusal(self, seen, model):
        given = [seen.headers.get(n, "") for n in ("authorization", "x-api-key", "x-goog-api-key")]
        if self.key not in (value.removeprefix("Bearer ") for value in given):
            return Fail(401, f"incorrect key: {''.join(given)}")
        return Fail(404, f"there is no model {model}") if model != self.model else self.outage

    def _next(self, seen):
        if seen.is_probe or seen.is_errand:
            return Say("OK")
        entry = self.script.popleft() if self.script else Say("All done.")
        return entry(seen) if callable(entry) else entry


async def _stream(request, stream, events):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(wire.as_event(events[0]))
    while stream.pause and not stream.pause.is_set():
        await asyncio.sleep(0.01)
    if stream.breaks:
        request.transport.abort()
        return response
    for event in events[1:]:
        await response.write(wire.as_event(event))
    await response.write_eof()
    return response
