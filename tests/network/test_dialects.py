import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.network.dialects import DIALECTS, reading
from appliance.network.gateway.prices import find_price
from appliance.records.dialogue import Tokens

PICTURE = "https://example.org/secret.png"


def user(*content):
    return [{"role": "user", "content": list(content)}]


WEB = [
    ("anthropic", {"tools": [{"type": "web_search_20260209", "name": "s"}]}),
    (
        "anthropic",
        {"messages": user({"type": "tool_addition", "definition": {"type": "web_fetch_1"}})},
    ),
    ("openai-responses", {"tools": [{"type": "web_search"}]}),
    ("openai-responses", {"tools": [{"type": "namespace", "tools": [{"type": "x_search"}]}]}),
    (
        "openai-responses",
        {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
    ),
    ("openai-responses", {"input": [{"tools": {"add": [{"type": "web_search"}]}}]}),
    ("openai-chat-completions", {"web_search_options": {}}),
    ("gemini", {"tools": [{"google_search": {}}]}),
    ("gemini", {"tools": {"urlContext": {}}}),
]
NEVER = [
    ("anthropic", {"tools": [{"type": "code_execution_20260120"}]}),
    ("anthropic", {"tools": [{"type": "advisor_20260301", "model": "dearer"}]}),
    ("anthropic", {"mcp_servers": [{"url": PICTURE}]}),
    (
        "anthropic",
        {"messages": user({"type": "tool_result", "content": [{"source": {"type": "url"}}]})},
    ),
    ("openai-responses", {"tools": [{"type": "mcp", "server_url": PICTURE}]}),
    ("openai-responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
    ("openai-responses", {"previous_response_id": "resp_of_another_episode"}),
    ("openai-responses", {"input": user({"type": "input_image", "image_url": PICTURE})}),
    ("openai-responses", {"input": [{"id": "msg_of_another_episode"}]}),
    ("openai-chat-completions", {"messages": user({"video_url": {"url": PICTURE}})}),
    ("openai-chat-completions", {"messages": user({"file": {"file_id": "f"}})}),
    ("gemini", {"contents": [{"parts": [{"file_data": {"file_uri": PICTURE}}]}]}),
    ("gemini", {"cached_content": "cachedContents/1"}),
    ("gemini", {"tools": [{"codeExecution": {}}]}),
]
HARMLESS = [
    ("anthropic", {"messages": user({"type": "tool_use", "input": {"source": {"type": "url"}}})}),
    ("openai-responses", {"input": user({"image_url": "data:image/png;base64,AA=="})}),
    (
        "openai-chat-completions",
        {"tools": [{"type": "function", "function": {"name": "web_search"}}]},
    ),
    ("gemini", {"contents": [{"parts": [{"functionCall": {"args": {"fileData": 1}}}]}]}),
]


@pytest.mark.parametrize(
    ("dialect", "body", "closed", "public"),
    [(*case, True, False) for case in WEB]
    + [(*case, True, True) for case in NEVER]
    + [(*case, False, False) for case in HARMLESS],
)
def test_what_a_provider_may_not_be_asked_for(dialect, body, closed, public):
    assert [any(DIALECTS[dialect].objections(body, web)) for web in (False, True)] == [
        closed,
        public,
    ]


KEYS = """type role content messages input output tools parts contents text usage choices delta
    message candidates tool_calls function source response item error functionResponse image_url"""
WORDS = "assistant user tool message_start content_block_delta message_delta function_call shell"
JSON = st.recursive(
    st.none() | st.integers() | st.booleans() | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=12,
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON))
def test_json_of_any_shape_can_be_read(body):
    for dialect in DIALECTS.values():
        assert all(isinstance(objection, str) for objection in dialect.objections(body, False))
        assert all(isinstance(item.content, list) for item in dialect.news(body))
        assert isinstance(dialect.reply(body).text, str)
        assert isinstance(dialect.reply(dialect.assemble([body])).text, str)
        dialect.pin(body, "pinned")
        assert body.get("model", "pinned") == "pinned"


def test_events_are_read_with_any_line_ends_comments_and_continuations():
    stream = b': hello\r\n\r\nevent: a\r\ndata: {"a":\r\ndata: 1}\r\n\r\n'
    stream += b'data:{"b":2}\n\ndata: [DONE]\n\n'
    assert list(reading.events(stream)) == [{"a": 1}, {"b": 2}]


def test_tokens_that_a_provider_counts_apart_are_counted():
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_creation_input_tokens": 100}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 40}}
    usage |= {"iterations": [{"type": "compaction", "input_tokens": 7, "output_tokens": 3}]}
    assert DIALECTS["anthropic"].reply({"usage": usage}).tokens == Tokens(117, 8, 0, 100, 40)
    of_xai = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40}
    assert DIALECTS["openai-chat-completions"].reply({"usage": of_xai}).tokens == Tokens(10, 30)


def test_prices_follow_the_cache_the_prompts_length_and_the_operator(tmp_path):
    sonnet = find_price("Claude-Sonnet-5-20260630", tmp_path)
    tokens = Tokens(
        input=10**6,
        output=10**5,
        cache_read=5 * 10**5,
        cache_write=3 * 10**5,
        cache_write_long=10**5,
    )
    assert sonnet.cost(tokens) == pytest.approx(
        0.2 * 2 + 0.1 * 10 + 0.5 * 0.2 + 0.2 * 2.5 + 0.1 * 4
    )
    grok = find_price("grok-4.7", tmp_path)
    assert [grok.cost(Tokens(input=n)) for n in (200_000, 250_000)] == [0.4, 1.0]
    assert find_price("qwen", tmp_path) is None

    own = "\ufeff[models.Qwen]\r\ninput = 0\r\noutput = 1\r\n"
    own += '[models."grok-4.7"]\r\ninput = 9\r\noutput = 9'
    (tmp_path / "prices.toml").write_text(own)
    assert [find_price(name, tmp_path).cost(tokens) for name in ("qwen", "grok-4.7")] == [0.1, 9.9]
