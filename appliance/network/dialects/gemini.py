"""Google's Gemini API. It takes every key in snake case too."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from appliance.network.dialects import reading
from appliance.network.dialects.base import FETCHED, STORED, Dialect, Draft, Route, present
from appliance.network.dialects.reading import count, table, tables, text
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
    text_of,
)

_PATH = re.compile(
    r"(?:/v1(?:beta)?)?/models/.+:(generateContent|streamGenerateContent|countTokens)"
)
_LOCAL_TOOLS = ("functionDeclarations", "computerUse")
_WEB_TOOLS = ("googleSearch", "googleSearchRetrieval", "urlContext")
_REFUSALS = ("BLOCKLIST", "IMAGE_SAFETY", "PROHIBITED_CONTENT", "RECITATION", "SAFETY", "SPII")
_UNFINISHED = ("CONTINUATION", "MALFORMED_FUNCTION_CALL", "MAX_TOKENS", "UNEXPECTED_TOOL_CALL")
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(_UNFINISHED, "length"),
    **dict.fromkeys(_REFUSALS, "refusal"),
}


class Gemini(Dialect):
    name = "gemini"
    version = "/v1beta"
    history_key = "contents"

    def route(self, path: str, model: str) -> Route | None:
        return (asked := _PATH.fullmatch(path)) and _route(model, asked[1])

    def own_headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def pin(self, body: Json, model: str) -> None:
        for key in ("model", "serviceTier", "service_tier", "store"):
            body.pop(key, None)

    def objections(self, body: Json, web: bool) -> Iterator[str]:
        for request in (body, table(_get(body, "generateContentRequest"))):
            if _get(request, "cachedContent"):
                yield STORED
            for kind in (_camel(key) for tool in tables(request.get("tools")) for key in tool):
                if kind not in _LOCAL_TOOLS + _WEB_TOOLS * web:
                    yield f"the provider's tool {kind:.60}"
            contents = [
                *tables(request.get("contents")),
                *tables(_get(request, "systemInstruction")),
            ]
            for part in reading.nested(contents, "parts", "functionResponse", "function_response"):
                if _get(part, "fileData"):
                    yield FETCHED

    def error(self, status: int, message: str) -> Json:
        name = "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE"
        return {"error": {"code": status, "message": message, "status": name}}

    def news(self, body: Json) -> Iterator[Prompt | ToolResult]:
        yield Prompt("system", _content(table(_get(body, "systemInstruction"))))
        for message in reading.since_the_model_spoke(body.get("contents"), _is_the_models):
            for part in tables(message.get("parts")):
                if result := table(_get(part, "functionResponse")):
                    answer = table(result.get("response"))
                    said = text(answer.get("output") or answer.get("error"))
                    content = [said or json.dumps(answer, ensure_ascii=False), *_content(result)]
                    names = text(result.get("id")), text(result.get("name"))
                    yield ToolResult(*names, content, "error" in answer)
            yield Prompt("user", _content(message))

    def assemble(self, events: Iterable[Json]) -> Json:
        body: Json = {}
        candidate: Json = {}
        parts: list[Json] = []
        for event in events:
            body |= event
            candidate |= (latest := next(iter(tables(event.get("candidates"))), {}))
            parts += tables(table(latest.get("content")).get("parts"))
        return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}

    def reply(self, body: Json) -> Reply:
        candidate = next(iter(tables(body.get("candidates"))), {})
        parts = tables(table(candidate.get("content")).get("parts"))
        finish = text(candidate.get("finishReason"))
        stop = _STOPS.get(finish, "end") if finish else None
        calls = tables([part.get("functionCall") for part in parts])
        return Reply(
            id=text(body.get("responseId")),
            text="".join(text(part.get("text")) for part in parts if not part.get("thought")),
            reasoning="".join(text(part.get("text")) for part in parts if part.get("thought")),
            tool_calls=[
                ToolCall(text(call.get("id")), text(call.get("name")), table(call.get("args")))
                for call in calls
            ],
            tokens=_tokens(table(body.get("usageMetadata"))),
            stop="refusal" if table(body.get("promptFeedback")).get("blockReason") else stop,
            items=[{"role": "model", "parts": parts}] if parts else [],
        )

    def request(self, draft: Draft, model: str) -> tuple[Route, Json]:
        declared = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in draft.tools
        ]
        thinking = draft.effort and {"thinkingLevel": draft.effort.upper(), "includeThoughts": True}
        return _route(model, "streamGenerateContent"), present(
            systemInstruction=draft.system and {"parts": [{"text": draft.system}]},
            contents=list(draft.history),
            tools=declared and [{"functionDeclarations": declared}],
            generationConfig=present(maxOutputTokens=draft.most_output, thinkingConfig=thinking),
        )

    def user_item(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def result_items(self, results: Sequence[ToolResult]) -> list[Json]:
        parts = []
        for result in results:
            answer = {"error" if result.is_error else "output": text_of(result.content)}
            pictures = [
                {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
                for part in result.content
                if isinstance(part, Picture)
            ]
            response = present(id=result.call_id, name=result.name, response=answer, parts=pictures)
            parts.append({"functionResponse": response})
        return [{"role": "user", "parts": parts}]


def _route(model: str, method: str) -> Route:
    query = "?alt=sse" if method.startswith("stream") else ""
    name = quote(model.removeprefix("models/"), safe="")
    return Route(f"/models/{name}:{method}{query}", is_metered=method != "countTokens")


def _camel(key: str) -> str:
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), key)


def _get(holder: Json, key: str) -> object:
    return next((value for name, value in holder.items() if value and _camel(name) == key), None)


def _is_the_models(message: Json) -> bool:
    return message.get("role") == "model"


def _content(holder: Json) -> Content:
    content: Content = []
    for part in tables(holder.get("parts")):
        if data := table(_get(part, "inlineData")):
            content.append(Picture(text(_get(data, "mimeType")), text(data.get("data"))))
        elif "text" in part:
            content.append(text(part["text"]))
    return content


def _tokens(usage: Json) -> Tokens | None:
    def total(*kinds: str) -> int:
        return sum(count(usage.get(f"{kind}TokenCount")) for kind in kinds)

    if not usage:
        return None
    return Tokens(
        total("prompt", "toolUsePrompt"), total("candidates", "thoughts"), total("cachedContent")
    )
