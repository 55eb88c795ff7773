"""OpenAI's Responses API, which xAI speaks too."""

from collections.abc import Iterable, Iterator, Sequence

from appliance.network.dialects import reading
from appliance.network.dialects.base import FETCHED, STORED, Dialect, Draft, Route, present
from appliance.network.dialects.reading import count, nested, openai_content, table, tables, text
from appliance.records.dialogue import (
    Json,
    Picture,
    Prompt,
    Reply,
    Stop,
    Tokens,
    ToolCall,
    ToolResult,
    text_of,
)

_RESPONSES = Route("/responses")
_LOCAL_TOOLS = (
    "apply_patch",
    "computer",
    "custom",
    "function",
    "local_shell",
    "namespace",
    "tool_search",
)
_WEB_TOOLS = ("web_search", "x_search")
_STATEFUL = ("background", "conversation", "previous_response_id", "prompt")


class Responses(Dialect):
    name = "openai-responses"
    passed_headers = ("openai-beta", "x-codex-", "x-openai-internal-codex-", "x-grok-conv-id")
    history_key = "input"

    def route(self, path: str, model: str) -> Route | None:
        return _RESPONSES if path.removeprefix(self.version) == _RESPONSES.path else None

    def pin(self, body: Json, model: str) -> None:
        body |= {"model": model, "store": False}
        for key in ("models", "service_tier"):
            body.pop(key, None)
        for item in tables(body.get("input")):
            item.pop("model", None)

    def objections(self, body: Json, web: bool) -> Iterator[str]:
        if any(map(body.get, _STATEFUL)):
            yield STORED
        if not web and any(map(body.get, ("plugins", "search_parameters"))):
            yield "the provider's web search"
        items = tables(body.get("input"))
        if any(item.keys() <= {"id", "type"} and item.get("id") for item in items):
            yield STORED
        for part in nested(items, "content", "output"):
            if part.get("file_id") or part.get("type") == "item_reference":
                yield STORED
            urls = (reading.url_in(part.get(key)) for key in ("image_url", "file_url"))
            if any(url and not url.startswith("data:") for url in urls):
                yield FETCHED
        for holder in (body, *items):  # an item of the input can bring tools too
            for tool in nested(holder.get("tools"), "tools", "add", "replace"):
                if "type" in tool and not _is_allowed(tool, web):
                    yield f"the provider's tool {tool['type']!s:.60}"

    def news(self, body: Json) -> Iterator[Prompt | ToolResult]:
        yield Prompt("system", [text(body.get("instructions"))])
        yield Prompt("user", [text(body.get("input"))])
        for item in reading.since_the_model_spoke(body.get("input"), _is_the_models):
            if text(item.get("type")).endswith("_output"):
                yield ToolResult(text(item.get("call_id")), "", openai_content(item.get("output")))
            else:
                content = openai_content(item.get("content"))
                yield Prompt("user" if item.get("role") == "user" else "system", content)

    def assemble(self, events: Iterable[Json]) -> Json:
        body: Json = {}
        items = []
        for event in events:
            body = table(event.get("response")) or body
            if event.get("type") == "response.output_item.done":
                items.append(event.get("item"))
            elif event.get("type") == "error":
                body["error"] = event.get("error") or event
        return body | {"output": body.get("output") or items}

    def reply(self, body: Json) -> Reply:
        items, usage = tables(body.get("output")), table(body.get("usage"))
        said = [p for i in items if i.get("type") == "message" for p in tables(i.get("content"))]
        thought = nested([i for i in items if i.get("type") == "reasoning"], "summary", "content")
        return Reply(
            id=text(body.get("id")),
            text="".join(text(part.get("text") or part.get("refusal")) for part in said),
            reasoning="\n\n".join(filter(None, (text(part.get("text")) for part in thought))),
            tool_calls=[_call(i) for i in items if text(i.get("type")).endswith("_call")],
            tokens=openai_tokens(usage, "input_tokens", "output_tokens"),
            stop=_stop(body, said),
            items=items,
        )

    def request(self, draft: Draft, model: str) -> tuple[Route, Json]:
        return _RESPONSES, present(
            instructions=draft.system,
            input=list(draft.history),
            tools=[{"type": "function", **vars(tool), "strict": False} for tool in draft.tools],
            max_output_tokens=draft.most_output,
            reasoning=present(effort=draft.effort),
            include=["reasoning.encrypted_content"],  # nothing is stored, so it must come back
            stream=True,
        )

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def result_items(self, results: Sequence[ToolResult]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
            for result in results
        ]


def openai_tokens(usage: Json, input_key: str, output_key: str) -> Tokens | None:
    """xAI leaves reasoning out of the output's count, but not out of the total."""
    if not usage:
        return None
    sent, details = count(usage.get(input_key)), table(usage.get(f"{input_key}_details"))
    output = max(count(usage.get(output_key)), count(usage.get("total_tokens")) - sent)
    cached = (count(details.get(key)) for key in ("cached_tokens", "cache_write_tokens"))
    return Tokens(sent, output, *cached)


def _is_allowed(tool: Json, web: bool) -> bool:
    if tool["type"] == "shell":
        return table(tool.get("environment")).get("type") in (None, "local")
    return text(tool["type"]).startswith(_LOCAL_TOOLS + _WEB_TOOLS * web)


def _is_the_models(item: Json) -> bool:
    kind = text(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _call(item: Json) -> ToolCall:
    given = (item[key] for key in ("arguments", "input", "action", "operation") if key in item)
    name = ".".join(filter(None, (text(item.get("namespace")), text(item.get("name")))))
    return ToolCall(
        text(item.get("call_id") or item.get("id")),
        name or item["type"].removesuffix("_call"),
        reading.arguments(next(given, None)),
    )


def _stop(body: Json, said: list[Json]) -> Stop | None:
    reason = table(body.get("incomplete_details")).get("reason")
    if body.get("status") not in ("completed", "incomplete"):
        return None
    if reason == "content_filter" or any(part.get("type") == "refusal" for part in said):
        return "refusal"
    return "length" if reason else "end"


def _output(result: ToolResult) -> str | list[Json]:
    if not any(isinstance(part, Picture) for part in result.content):
        return text_of(result.content)
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "image_url": part.url}
        for part in result.content
    ]
