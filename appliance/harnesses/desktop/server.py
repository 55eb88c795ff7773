"""`cua-desktop`: the MCP server, on the official SDK. It is the host's, on a guest's port."""

from collections.abc import AsyncIterator, MutableMapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
import h11
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from appliance import __version__, limits
from appliance.harnesses.base import DESKTOP_SERVER, Files
from appliance.harnesses.desktop.actions import TOOLS
from appliance.harnesses.tools import Toolbox, tools_for
from appliance.host.pipes import Pipe
from appliance.network import http
from appliance.records.dialogue import Picture, ToolCall

Message = MutableMapping[str, Any]


async def serve(files: Files, pipe: Pipe) -> None:
    """One connection. The server keeps no state, so each has one of its own."""
    async with _sessions(Toolbox(tools_for(files, TOOLS))) as sessions:
        await http.serve(pipe, partial(_handle, sessions))


@asynccontextmanager
async def _sessions(tools: Toolbox) -> AsyncIterator[StreamableHTTPSessionManager]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=t.name, description=t.description, input_schema=t.parameters)
                for t in tools.offered
            ]
        )

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        result = await tools.call(ToolCall("", asked.name, asked.arguments or {}))
        return types.CallToolResult(
            content=list(map(_block, result.content)), is_error=result.is_error
        )

    server = Server(
        DESKTOP_SERVER.name, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=limits.MIB
    )
    async with sessions.run():
        yield sessions


def _block(part: str | Picture) -> types.ContentBlock:
    if isinstance(part, Picture):
        return types.ImageContent(data=part.base64, mime_type=part.media_type)
    return types.TextContent(text=part)


async def _handle(
    sessions: StreamableHTTPSessionManager, client: http.Peer, request: h11.Request
) -> None:
    """The SDK speaks ASGI."""
    if request.method != b"POST":  # the server has nothing to say unasked
        await client.answer_in_words(405, "cua-desktop takes only POST", allow="POST")
        return
    body, is_read = client.body(), False

    async def receive() -> Message:
        nonlocal is_read
        if is_read:
            await anyio.sleep_forever()
        is_read = not (data := await anext(body, b""))
        return {"type": "http.request", "body": bytes(data), "more_body": not is_read}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            await client.send(http.head(message["status"], message.get("headers", [])))
            return
        ending = [] if message.get("more_body") else [h11.EndOfMessage()]
        await client.send(h11.Data(data=message.get("body", b"")), *ending)

    scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b""}
    await sessions.handle_request(scope | {"headers": list(request.headers)}, receive, send)
