"""OpenAI's Chat Completions API, which vLLM, llama.cpp and most other servers speak."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from appliance.network.dialects import reading
from appliance.network.dialects.base import FETCHED, STORED, Dialect, Draft, Route, present
from appliance.network.dialects.reading import count, nested, openai_content, table, tables, text
from appliance.network.dialects.responses import openai_tokens
from appliance.records.dialogue import (
    Json,
    Picture,
    Prompt,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    text_of,
)

_COMPLETIONS = Route("/chat/completions")
_SEARCHES = ("enable_search", "plugins", "search_parameters", "web_search_options")
_TEXTS = ("content", "reasoning", "reasoning_content", "refusal")
_STOPS: dict[str, Stop] = {"content_filter": "refusal", "length": "length"}


class ChatCompletions(Dialect):
    name = "openai-chat-completions"
    history_key = "messages"

    def route(self, path: str, model: str) -> Route | None:
        return _COMPLETIONS if path.removeprefix(self.version) == _COMPLETIONS.path else None

    def pin(self, body: Json, model: str) -> None:
        body["model"] = model
        for key in ("fallbacks", "models", "service_tier", "store"):
            body.pop(key, None)
        if body.get("stream"):
            body["stream_options"] = table(body.get("stream_options")) | {"include_usage": True}

    def objections(self, body: Json, web: bool) -> Iterator[str]:
        if not web and any(body.get(key) not in (None, False) for key in _SEARCHES):
            yield "the provider's web search"
        for tool in tables(body.get("tools")):
            if tool.get("type") not in ("function", "custom"):
                yield f"the provider's tool {tool.get('type')!s:.60}"
        for part in nested(body.get("messages"), "content", "file"):
            if part.get("file_id"):
                yield STORED
            urls = (reading.url_in(value) for key, value in part.items() if key.endswith("_url"))
            if any(url and not url.startswith("data:") for url in urls):
                yield FETCHED

    def news(self, body: Json) -> Iterator[Prompt | ToolResult]:
        for message in reading.since_the_model_spoke(body.get("messages"), _is_the_models):
            content = openai_content(message.get("content"))
            if message.get("role") == "tool":
                yield ToolResult(text(message.get("tool_call_id")), "", content)
            else:
                yield Prompt("user" if message.get("role") == "user" else "system", content)

    def assemble(self, events: Iterable[Json]) -> Json:
        body: Json = {}
        finish = None
        texts: dict[str, list[str]] = defaultdict(list)
        calls: dict[int, list[Json]] = defaultdict(list)
        for event in events:
            body |= present(**event)
            for choice in (c for c in tables(event.get("choices")) if not c.get("index")):
                delta, finish = table(choice.get("delta")), choice.get("finish_reason") or finish
                for key in delta.keys() & _TEXTS:
                    texts[key].append(text(delta[key]))
                for piece in tables(delta.get("tool_calls")):
                    # Some servers number no calls, and send each one whole.
                    calls[count(piece.get("index", len(calls)))].append(piece)
        message = present(
            role="assistant",
            tool_calls=[_joined(pieces) for pieces in calls.values()],
            **{key: "".join(parts) for key, parts in texts.items()},
        )
        return body | {"choices": [{"message": message, "finish_reason": finish}]}

    def reply(self, body: Json) -> Reply:
        choice = next(iter(tables(body.get("choices"))), {})
        message, finish = table(choice.get("message")), text(choice.get("finish_reason"))
        stop = "refusal" if message.get("refusal") else _STOPS.get(finish, "end")
        return Reply(
            id=text(body.get("id")),
            text=text_of(openai_content(message.get("content") or message.get("refusal"))),
            reasoning=text(message.get("reasoning_content") or message.get("reasoning")),
            tool_calls=[_call(call) for call in tables(message.get("tool_calls"))],
            tokens=openai_tokens(table(body.get("usage")), "prompt_tokens", "completion_tokens"),
            stop=stop if finish else None,
            items=[{"role": "assistant", "content": ""} | message],
        )

    def request(self, draft: Draft, model: str) -> tuple[Route, Json]:
        system = [{"role": "system", "content": draft.system}] if draft.system else []
        return _COMPLETIONS, present(
            messages=[*system, *draft.history],
            tools=[{"type": "function", "function": vars(tool)} for tool in draft.tools],
            max_completion_tokens=draft.most_output,
            reasoning_effort=draft.effort,
            stream=True,
        )

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def result_items(self, results: Sequence[ToolResult]) -> list[Json]:
        """A tool's message holds only text here, so its pictures follow in one of the user's."""
        items: list[Json] = [
            {"role": "tool", "tool_call_id": result.call_id, "content": text_of(result.content)}
            for result in results
        ]
        pictures = [
            {"type": "image_url", "image_url": {"url": part.url}}
            for result in results
            for part in result.content
            if isinstance(part, Picture)
        ]
        return [*items, {"role": "user", "content": pictures}] if pictures else items


def _is_the_models(message: Json) -> bool:
    return message.get("role") == "assistant"


def _joined(pieces: list[Json]) -> Json:
    """One tool call. Whatever else a server put beside it, such as a signature, is kept."""
    whole: Json = {"type": "function"}
    for piece in pieces:
        whole |= present(**piece)
    whole.pop("index", None)
    functions = [table(piece.get("function")) for piece in pieces]
    name = next(filter(None, (text(function.get("name")) for function in functions)), "")
    given = "".join(text(function.get("arguments")) for function in functions)
    if not isinstance(reading.parse(given), dict):  # a server would refuse to be sent it back
        given = json.dumps(reading.arguments(given))
    return whole | {"function": {"name": name, "arguments": given}}


def _call(call: Json) -> ToolCall:
    function = table(call.get("function") or call.get("custom"))
    given = reading.arguments(function.get("arguments") or function.get("input"))
    return ToolCall(text(call.get("id")), text(function.get("name")), given)
