"""The tools of a task's MCP servers, through the official SDK. The servers run in the machine."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from appliance import limits
from appliance.errors import ErrandError, TaskError, innermost
from appliance.harnesses.base import Session
from appliance.harnesses.program import MCP_START_SEC
from appliance.harnesses.tools import Action
from appliance.host.pipes import Pipe, SocketPipe, splice
from appliance.network.reach import DeniedError
from appliance.records.dialogue import Content, Json, Picture, Tool, text_of
from appliance.taskspec.model import McpServer

_CALL_SEC = 600
_MESSAGE_BYTES = 32 * limits.MIB


@asynccontextmanager
async def tools_of(session: Session, server: McpServer) -> AsyncIterator[list[tuple[Tool, Action]]]:
    transport = _over_http(session, server) if server.url else _over_stdio(session, server)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(MCP_START_SEC):
                client = await stack.enter_async_context(Client(transport))
                listed = await _list(client)
        except Exception as error:  # noqa: BLE001 (the SDK has no one class for its errors)
            cause = str(innermost(error)) or "it did not answer"
            raise TaskError(f"the MCP server {server.name} did not start: {cause}") from None
        yield [(_described(server, tool), partial(_call, client, tool.name)) for tool in listed]


async def _list(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _described(server: McpServer, tool: types.Tool) -> Tool:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}__{tool.name}")[-64:]
    return Tool(name, tool.description or "", tool.input_schema)


async def _call(client: Client, name: str, arguments: Json) -> Content:
    try:
        result = await client.call_tool(name, arguments, read_timeout_seconds=_CALL_SEC)
    except Exception as error:  # noqa: BLE001 (as above)
        raise ErrandError(f"the tool's server failed: {error}") from None
    content = [_part(block) for block in result.content] or [str(result.structured_content or "")]
    if result.is_error:
        raise ErrandError(text_of(content))
    return content


def _part(block: types.ContentBlock) -> str | Picture:
    if isinstance(block, types.ImageContent):
        return Picture(block.mime_type, block.data)
    return block.text if isinstance(block, types.TextContent) else block.model_dump_json()


@asynccontextmanager
async def _over_stdio(session: Session, server: McpServer) -> AsyncIterator[Any]:
    arrive, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, depart = anyio.create_memory_object_stream[SessionMessage]()

    async def receive(pipe: Pipe) -> None:
        with arrive, suppress(OSError, anyio.BrokenResourceError):
            async for line in _lines(pipe):
                with suppress(ValidationError):  # servers print other things too
                    await arrive.send(
                        SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
                    )

    async def send(pipe: Pipe) -> None:
        with depart, suppress(OSError):
            async for each in depart:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await pipe.write(f"{line}\n".encode())

    with session.spawn(server.argv) as pipe:
        both = [asyncio.create_task(receive(pipe)), asyncio.create_task(send(pipe))]
        try:
            yield incoming, outgoing
        finally:
            for task in both:
                task.cancel()


async def _lines(pipe: Pipe) -> AsyncIterator[bytes]:
    line = bytearray()
    while len(line) < _MESSAGE_BYTES and (data := await pipe.read()):
        *ends, rest = data.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest


@asynccontextmanager
async def _over_http(session: Session, server: McpServer) -> AsyncIterator[Any]:
    """The SDK's client dials only a private socket, which leads to where the agent would get."""
    parts = urlsplit(url := server.url or "")
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            closing(SocketPipe(reader, writer)) as ours,
            suppress(OSError, DeniedError, asyncio.CancelledError),
        ):
            async with session.connect(host, port) as theirs:
                await splice(ours, theirs)

    async with session.connect(host, port):  # if there is no way, this says why
        pass
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "mcp"))
        http = httpx2.AsyncClient(
            transport=httpx2.AsyncHTTPTransport(uds=path),
            headers=server.headers,
            trust_env=False,
            timeout=httpx2.Timeout(_CALL_SEC, read=None),
        )
        async with await asyncio.start_unix_server(carry, path):
            if server.transport == "sse":
                async with sse_client(url, httpx_client_factory=lambda *_, **__: http) as streams:
                    yield streams
            else:
                async with http, streamable_http_client(url, http_client=http) as streams:
                    yield streams
