"""One attempt at one call to the provider."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Protocol, Self
from urllib.parse import urlsplit

import aiohttp
from pydantic_core import to_json

from appliance import __version__, limits
from appliance.errors import CallError
from appliance.host import site
from appliance.network.dialects import reading
from appliance.network.dialects.base import Draft, Route
from appliance.network.gateway.provider import Provider
from appliance.records.dialogue import Json, Reply

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=1800)
_PROBE_OUTPUT = 16
_PROBE_SEC = 120
"""A lab's server may have to load the model first."""
_BUSY = re.compile("overloaded|api_error|server_error|rate_limit|unavailable|internal|exhausted")
_PASSING = (408, 425, 429)
_BARRED = (401, 402, 403, 404)
_NO_CREDIT = re.compile("credit balance|insufficient_quota|usage limits|spending limit")


def _is_barred(error: CallError) -> bool:
    """Whether it blames the key, the account or the model's name, and not the request."""
    return error.status in _BARRED or bool(_NO_CREDIT.search(error.body.decode("latin-1")))


def may_pass(error: CallError) -> bool:
    is_outage = error.status is None or error.status >= 500 or error.status in _PASSING
    return is_outage and not _is_barred(error)


def blames_provider(error: CallError) -> bool:
    return may_pass(error) or _is_barred(error)


class Audience(Protocol):
    """Whoever is given a reply as it arrives."""

    async def begin(self, content_type: str) -> None: ...

    async def hear(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Call:
    route: Route
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def data(self) -> bytes:
        return to_json(self.body)


@dataclass
class Answer:
    """What has arrived of a reply. It can be read however the attempt ended."""

    provider: Provider
    data: bytearray = field(default_factory=bytearray)
    is_stream: bool = False

    @cached_property
    def body(self) -> Json:
        if self.is_stream:
            return self.provider.dialect.assemble(reading.events(bytes(self.data)))
        return reading.table(reading.parse(self.data))

    @cached_property
    def reply(self) -> Reply:
        return self.provider.dialect.reply(self.body)


class Upstream:
    """The connections to one provider, which the episodes of a run share."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        url = urlsplit(provider.base_url)
        proxy = site.proxy_for(url.scheme, url.hostname or "")
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": f"ale-appliance/{__version__}"},
            proxy=proxy.geturl() if proxy else None,
            timeout=_TIMEOUT,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    def compose(self, draft: Draft) -> Call:
        route, body = self.provider.dialect.request(draft, self.provider.model)
        self.provider.dialect.pin(body, self.provider.model)
        return Call(route, body)

    async def probe(self, effort: str | None = None) -> Reply:
        """The smallest real call, which no agent has had a hand in. Raises CallError."""
        greeting = [self.provider.dialect.user_item("Say OK.")]
        answer = Answer(self.provider)
        call = self.compose(Draft(greeting, effort=effort, most_output=_PROBE_OUTPUT))
        try:
            await asyncio.wait_for(self.attempt(call, answer), _PROBE_SEC)
        except TimeoutError:
            raise CallError(None, f"it did not answer within {_PROBE_SEC} s") from None
        return answer.reply

    async def attempt(self, call: Call, answer: Answer, audience: Audience | None = None) -> None:
        """Fill `answer`. Raises CallError unless that is then a whole reply."""
        provider = self.provider
        headers = provider.dialect.own_headers(provider.key) | dict(call.headers)
        try:
            async with self._http.post(
                provider.base_url + call.route.path,
                data=call.data,
                headers=headers | {"content-type": "application/json"},
                allow_redirects=False,  # the key would follow
            ) as response:
                if response.status != 200:
                    raise await self._rejection(response)
                answer.is_stream = response.content_type == "text/event-stream"
                if audience:
                    await audience.begin(response.content_type)
                await _receive(response, answer, audience.hear if audience else None)
        except aiohttp.ClientHttpProxyError as error:  # its text has the proxy's password
            raise CallError(None, f"the site's proxy answered {error.status}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if not answer.reply.stop:
                raise CallError(None, str(error) or "it did not answer in time") from None
        if call.route.is_metered:
            self._require_whole(answer)

    async def _rejection(self, response: aiohttp.ClientResponse) -> CallError:
        body = bytearray()
        while len(body) < limits.HTTP_HEAD_BYTES and (data := await response.content.readany()):
            body += data
        return self._error(response.status, bytes(body), _retry_after(response.headers))

    def _require_whole(self, answer: Answer) -> None:
        if error := answer.body.get("error"):
            fields = reading.table(error)
            kind = " ".join(str(fields.get(key)) for key in ("type", "code", "status")).lower()
            is_outage = _BUSY.search(kind) or reading.count(fields.get("code")) >= 500
            raise self._error(503 if is_outage else 400, to_json({"error": error}))
        if not answer.reply.stop:
            dialect = self.provider.dialect.name
            raise CallError(None, f"its reply broke off, or is not in the dialect {dialect}")

    def _error(self, status: int, body: bytes, retry_after: float | None = None) -> CallError:
        body = self.provider.scrub(body)
        said = next(iter(reading.tables(reading.parse(body))), {})
        error = said.get("error") or said
        message = reading.text(error) or reading.text(reading.table(error).get("message"))
        words = " ".join((message or body.decode(errors="replace")).split())
        return CallError(status, f"HTTP {status}: {words:.500}", body, retry_after)


async def _receive(
    response: aiohttp.ClientResponse,
    answer: Answer,
    pass_on: Callable[[bytes], Awaitable[None]] | None,
) -> None:
    async for data in response.content.iter_any():
        answer.data += data
        if len(answer.data) > limits.MODEL_REPLY_BYTES:
            raise CallError(400, f"the reply is over {limits.MODEL_REPLY_BYTES // limits.MIB} MiB")
        if pass_on:
            await pass_on(data)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, which the header gives as a number or a date."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
