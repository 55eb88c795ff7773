"""A reply in each provider's dialect, whole and as a stream. It shares no code with the gateway."""

import json
from dataclasses import dataclass, field

INPUT, CACHED, OUTPUT = 1000, 400, 50
"""What every reply reports. INPUT includes CACHED."""


@dataclass
class Say:
    text: str = ""
    tool: str | None = None
    arguments: dict | str = field(default_factory=dict)
    """Text, for a tool that takes free text."""
    namespace: str | None = None
    thought: str = ""
    stop: str = "end"
    """Or `length`, or `refusal`."""
    input_tokens: int = INPUT
    id: str = ""


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def anthropic(say, model):
    blocks = [{"type": "thinking", "thinking": say.thought, "signature": "c2ln"}] * bool(
        say.thought
    )
    blocks += [{"type": "text", "text": say.text}] * bool(say.text)
    call = {"type": "tool_use", "id": f"toolu_{say.id}", "name": say.tool, "input": say.arguments}
    blocks += [call] * bool(say.tool)
    ends = {"end": "tool_use" if say.tool else "end_turn", "length": "max_tokens"}
    stop = {"stop_reason": ends.get(say.stop, say.stop), "stop_sequence": None}
    usage = {"input_tokens": say.input_tokens - CACHED, "cache_read_input_tokens": CACHED}
    usage |= {"cache_creation_input_tokens": 0, "output_tokens": OUTPUT}
    whole = {"id": f"msg_{say.id}", "type": "message", "role": "assistant", "model": model}
    whole |= {"content": blocks, "usage": usage, **stop}

    opening = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        if (kind := block["type"]) == "tool_use":
            pieces = halves(json.dumps(block["input"]))
            start, deltas = {"input": {}}, [("input_json", "partial_json", p) for p in pieces]
        else:
            start, deltas = {kind: ""}, [(kind, kind, piece) for piece in halves(block[kind])]
        if kind == "thinking":
            start["signature"] = ""
            deltas.append(("signature", "signature", block["signature"]))
        at = {"index": index}
        events.append({"type": "content_block_start", **at, "content_block": block | start})
        for name, key, piece in deltas:
            delta = {"type": f"{name}_delta", key: piece}
            events.append({"type": "content_block_delta", **at, "delta": delta})
        events.append({"type": "content_block_stop", **at})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}})
    return whole, [*events, {"type": "message_stop"}]


def _response_items(say):
    if say.thought:
        summary = [{"type": "summary_text", "text": say.thought}]
        yield {
            "type": "reasoning",
            "id": f"rs_{say.id}",
            "summary": summary,
            "encrypted_content": "ZW5j",
        }
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
        part = {"type": "refusal", "refusal": say.text} if say.stop == "refusal" else part
        yield {
            "type": "message",
            "id": f"msg_{say.id}",
            "role": "assistant",
            "content": [part],
            "status": "completed",
        }
    if say.tool:
        call = {
            "id": f"fc_{say.id}",
            "call_id": f"call_{say.id}",
            "name": say.tool,
            "status": "completed",
        }
        call |= {"namespace": say.namespace} if say.namespace else {}
        if isinstance(say.arguments, str):
            yield call | {"type": "custom_tool_call", "input": say.arguments}
        else:
            yield call | {"type": "function_call", "arguments": json.dumps(say.arguments)}


def _item_events(item):
    """Between an item's first event and its last."""
    if item["type"] == "function_call":
        for piece in halves(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", "delta": piece}
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", **whole}
    for part in item.get("content", ()):
        at = {"content_index": 0}
        empty = part | {"text": ""} if "text" in part else part
        yield {"type": "response.content_part.added", **at, "part": empty}
        for piece in halves(part["text"]) if "text" in part else ():
            yield {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
        yield {"type": "response.content_part.done", **at, "part": part}


def responses(say, model):
    usage = {"input_tokens": say.input_tokens, "output_tokens": OUTPUT}
    usage |= {"input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 10}}
    usage |= {"total_tokens": say.input_tokens + OUTPUT}
    status = "incomplete" if say.stop == "length" else "completed"
    whole = {"id": f"resp_{say.id}", "object": "response", "created_at": 1, "model": model}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": status}
    whole |= {
        "incomplete_details": {"reason": "max_output_tokens"} if say.stop == "length" else None
    }
    whole |= {"output": list(_response_items(say)), "usage": usage}

    opening = whole | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index}
        empty = item | {key: type(item[key])() for key in ("content", "arguments") if key in item}
        events.append({"type": "response.output_item.added", **at, "item": empty})
        events += [event | at | {"item_id": item["id"]} for event in _item_events(item)]
        events.append({"type": "response.output_item.done", **at, "item": item})
    events.append({"type": f"response.{status}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def chat(say, model):
    usage = {"prompt_tokens": say.input_tokens, "completion_tokens": OUTPUT}
    usage |= {"total_tokens": say.input_tokens + OUTPUT}
    usage |= {"prompt_tokens_details": {"cached_tokens": CACHED}}
    ends = {"end": "tool_calls" if say.tool else "stop", "refusal": "content_filter"}
    finish = ends.get(say.stop, say.stop)
    message = {"role": "assistant", "content": say.text or None}
    deltas = [{"role": "assistant"}]
    if say.thought:
        message["reasoning_content"] = say.thought
        deltas += [{"reasoning_content": piece} for piece in halves(say.thought)]
    deltas += [{"content": piece} for piece in halves(say.text) if piece]
    if say.tool:
        given = say.arguments if isinstance(say.arguments, str) else json.dumps(say.arguments)
        call = {"id": f"call_{say.id}", "type": "function"}
        message["tool_calls"] = [call | {"function": {"name": say.tool, "arguments": given}}]
        pieces = [call | {"function": {"name": say.tool, "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in halves(given)]
        deltas += [{"tool_calls": [piece | {"index": 0}]} for piece in pieces]

    common = {"id": f"chatcmpl-{say.id}", "created": 1, "model": model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = common | {"object": "chat.completion", "choices": [choice], "usage": usage}
    chunk = common | {"object": "chat.completion.chunk"}
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    events = [chunk | {"choices": [choice | {"index": 0}]} for choice in choices]
    return whole, [*events, chunk | {"choices": [], "usage": usage}, "[DONE]"]


def gemini(say, model):
    parts = [{"text": say.thought, "thought": True}] * bool(say.thought)
    parts += [{"text": piece} for piece in halves(say.text) if piece]
    call = {"functionCall": {"name": say.tool, "args": say.arguments}, "thoughtSignature": "c2ln"}
    parts += [call] * bool(say.tool)
    usage = {"promptTokenCount": say.input_tokens, "cachedContentTokenCount": CACHED}
    usage |= {"candidatesTokenCount": OUTPUT - 10, "thoughtsTokenCount": 10}
    finish = {"end": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[say.stop]

    def holding(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"responseId": say.id, "modelVersion": model, "candidates": [candidate]}

    last = holding(parts[-1:], finishReason=finish) | {"usageMetadata": usage}
    whole = holding(parts, finishReason=finish) | {"usageMetadata": usage}
    return whole, [*(holding([part]) for part in parts[:-1]), last]


def as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
