"""Ask for one reply with each provider's official SDK, and say what the SDK made of it."""

import json

import anthropic
import openai
from google import genai

QUESTION = "What is the tide?"
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}


def with_anthropic(url, key, model, stream):
    messages = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0).messages
    request = {
        "model": model,
        "max_tokens": 99,
        "tools": [{"name": "tide", "input_schema": SCHEMA}],
    }
    request["messages"] = [{"role": "user", "content": QUESTION}]
    if stream:
        with messages.stream(**request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request)
    reply = anthropic.types.Message.model_validate(reply.to_dict(warnings=False))
    thought, text, call = reply.content
    sent = reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    return thought.thinking, text.text, call.name, call.input, sent, reply.usage.output_tokens


def with_responses(url, key, model, stream):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).responses
    request = {"model": model, "input": QUESTION}
    request["tools"] = [{"type": "function", "name": "tide", "parameters": SCHEMA}]
    if stream:
        with responses.stream(**request) as events:
            reply = events.get_final_response()
    else:
        reply = openai.types.responses.Response.model_validate(
            responses.create(**request).to_dict()
        )
    (thought, _, call), usage = reply.output, reply.usage
    said = thought.summary[0].text, reply.output_text, call.name, json.loads(call.arguments)
    return *said, usage.input_tokens, usage.output_tokens


def with_chat(url, key, model, stream):
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).chat.completions
    request = {"model": model, "messages": [{"role": "user", "content": QUESTION}]}
    request["tools"] = [{"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}]
    if stream:
        with chat.stream(**request, stream_options={"include_usage": True}) as events:
            reply = events.get_final_completion()
    else:
        reply = openai.types.chat.ChatCompletion.model_validate(chat.create(**request).to_dict())
    message, usage = reply.choices[0].message, reply.usage
    call = message.tool_calls[0].function
    said = message.reasoning_content, message.content, call.name, json.loads(call.arguments)
    return *said, usage.prompt_tokens, usage.completion_tokens


def with_gemini(url, key, model, stream):
    with genai.Client(api_key=key, http_options={"base_url": url}) as client:
        declared = [{"name": "tide", "parameters_json_schema": SCHEMA}]
        request = {"model": model, "contents": QUESTION}
        request["config"] = {"tools": [{"function_declarations": declared}]}
        if stream:
            chunks = list(client.models.generate_content_stream(**request))
        else:
            chunks = [client.models.generate_content(**request)]
    thought, *text, call = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    usage, call = chunks[-1].usage_metadata, call.function_call
    said = thought.text, "".join(part.text for part in text), call.name, call.args
    return (
        *said,
        usage.prompt_token_count,
        usage.candidates_token_count + usage.thoughts_token_count,
    )


SDKS = {
    "anthropic": with_anthropic,
    "openai-responses": with_responses,
    "openai-chat-completions": with_chat,
    "gemini": with_gemini,
}
