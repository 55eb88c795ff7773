"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from appliance.network.dialects import reading
from appliance.network.dialects.base import FETCHED, STORED, Dialect, Draft, Route, present
from appliance.network.dialects.reading import count, nested, table, tables, text
from appliance.records.dialogue import (
    Content,
    Json,
    Picture,
    Prompt,
    Reply,
    Stop,
    Tokens,
    ToolCall,
    ToolResult,
)

_MESSAGES = Route("/messages")
_ROUTES = {"/messages": _MESSAGES, "/messages/count_tokens": Route("/messages/count_tokens", False)}
_LOCAL_TOOLS = ("custom", "bash_", "computer_", "memory_", "text_editor_", "tool_search_tool_")
_WEB_TOOLS = ("web_search_", "web_fetch_")
_STOPS: dict[str, Stop] = {
    "refusal": "refusal",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_DELTAS = ("text", "thinking", "signature", "partial_json")
_MOST_OUTPUT = 32_000


class Anthropic(Dialect):
    name = "anthropic"
    passed_headers = ("anthropic-beta", "anthropic-version")
    history_key = "messages"

    def route(self, path: str, model: str) -> Route | None:
        return _ROUTES.get(path.removeprefix(self.version))

    def own_headers(self, key: str | None) -> dict[str, str]:
        return present(**{"x-api-key": key, "anthropic-version": "2023-06-01"})

    def pin(self, body: Json, model: str) -> None:
        body["model"] = model
        for key in ("fallbacks", "inference_geo", "service_tier", "speed"):
            body.pop(key, None)

    def objections(self, body: Json, web: bool) -> Iterator[str]:
        if body.get("mcp_servers"):
            yield "MCP servers for the provider to call"
        if any(map(body.get, ("container", "resumption", "thread"))):
            yield STORED
        blocks = nested(body.get("messages"), "content", "source")
        for block in blocks:
            if block.get("type") in ("url", "file", "container_upload"):
                yield FETCHED if block["type"] == "url" else STORED
        added = [
            block.get("definition") for block in blocks if block.get("type") == "tool_addition"
        ]
        for tool in tables(body.get("tools")) + tables(added):
            kind = str(tool.get("type") or "custom")
            if not kind.startswith(_LOCAL_TOOLS + _WEB_TOOLS * web):
                yield f"the provider's tool {kind:.60}"

    def news(self, body: Json) -> Iterator[Prompt | ToolResult]:
        yield Prompt("system", _content(body.get("system")))
        said = reading.since_the_model_spoke(body.get("messages"), _is_the_models)
        for message in said:
            for block in tables(message.get("content")):
                if block.get("type") == "tool_result":
                    content, failed = _content(block.get("content")), bool(block.get("is_error"))
                    yield ToolResult(text(block.get("tool_use_id")), "", content, failed)
            is_system = message.get("role") == "system"
            yield Prompt("system" if is_system else "user", _content(message.get("content")))

    def assemble(self, events: Iterable[Json]) -> Json:
        body: Json = {}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            index, delta = count(event.get("index")), table(event.get("delta"))
            match event.get("type"):
                case "message_start":
                    body = table(event.get("message"))
                case "content_block_start":
                    blocks[index] = table(event.get("content_block"))
                case "content_block_delta":
                    for key in delta.keys() & _DELTAS:
                        pieces[index, key].append(text(delta[key]))
                case "message_delta":
                    usage = table(body.get("usage")) | present(**table(event.get("usage")))
                    body |= delta | {"usage": usage}
                case "error":
                    body["error"] = event.get("error")
        for (index, key), parts in pieces.items():
            block, whole = blocks.setdefault(index, {}), "".join(parts)
            block |= {"input": reading.arguments(whole)} if key == "partial_json" else {key: whole}
        return body | {"content": list(blocks.values())}

    def reply(self, body: Json) -> Reply:
        blocks, stop = tables(body.get("content")), text(body.get("stop_reason"))
        repeated = [block for block in blocks if block.get("text") != ""]  # those are refused
        return Reply(
            id=text(body.get("id")),
            text="".join(text(block.get("text")) for block in blocks),
            reasoning="".join(text(block.get("thinking")) for block in blocks),
            tool_calls=[
                ToolCall(text(b.get("id")), text(b.get("name")), reading.arguments(b.get("input")))
                for b in blocks
                if b.get("type") in ("tool_use", "server_tool_use")
            ],
            tokens=_tokens(table(body.get("usage"))),
            stop=_STOPS.get(stop, "end") if stop else None,
            items=[{"role": "assistant", "content": repeated}] if repeated else [],
        )

    def request(self, draft: Draft, model: str) -> tuple[Route, Json]:
        return _MESSAGES, present(
            system=draft.system,
            messages=list(draft.history),
            tools=[
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in draft.tools
            ],
            max_tokens=draft.most_output or _MOST_OUTPUT,
            thinking=draft.effort and {"type": "adaptive"},
            output_config=present(effort=draft.effort),
            cache_control={"type": "ephemeral"},
            stream=True,
        )

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def result_items(self, results: Sequence[ToolResult]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "is_error": result.is_error}
            | {"content": [_block(part) for part in result.content if part]}
            for result in results
        ]
        return [{"role": "user", "content": blocks}]


def _is_the_models(message: Json) -> bool:
    return message.get("role") == "assistant"


def _content(value: object) -> Content:
    if isinstance(value, str):
        return [value]
    content: Content = []
    for block in tables(value):
        source = table(block.get("source"))
        if block.get("type") == "image":
            content.append(Picture(text(source.get("media_type")), text(source.get("data"))))
        elif block.get("type") == "text":
            content.append(text(block.get("text")))
    return content


def _block(part: str | Picture) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    return {"type": "image", "source": source}


def _tokens(usage: Json) -> Tokens | None:
    """`input_tokens` leaves out the cache, and the totals leave out the provider's compaction."""
    if not usage:
        return None
    steps = tables(usage.get("iterations"))
    parts = [usage, *(step for step in steps if step.get("type") == "compaction")]

    def total(key: str) -> int:
        return sum(count(part.get(key)) for part in parts)

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    for_an_hour = count(table(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    sent = total("input_tokens") + read + written
    return Tokens(sent, total("output_tokens"), read, written, min(for_an_hour, written))
