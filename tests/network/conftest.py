import asyncio
import json
from contextlib import asynccontextmanager, closing, suppress

import pytest

from appliance import limits
from appliance.host.pipes import SocketPipe
from appliance.records.events import EventLog


@pytest.fixture(autouse=True)
def _no_site_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def events(tmp_path):
    return EventLog(tmp_path, "episode", lambda _: None, limits.MIB)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@asynccontextmanager
async def listening(handle):
    """The loopback port of what a guest would reach through its channel."""

    async def accept(reader, writer):
        with closing(SocketPipe(reader, writer)) as pipe, suppress(asyncio.CancelledError):
            await handle(pipe)

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    with closing(server):
        yield server.sockets[0].getsockname()[1]
