"""What is wrong with a choice of agent is said at once, and starts no episode."""

import pytest

from appliance.harnesses.base import ANY_DIALECT
from appliance.network.gateway.provider import choose_provider

CHAT = "openai-chat-completions"


@pytest.mark.parametrize(
    ("model", "base_url", "dialect", "expected"),
    [
        (
            "claude-opus-5",
            None,
            None,
            ("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ),
        ("grok-4.7", None, None, ("openai-responses", "https://api.x.ai/v1", "XAI_API_KEY")),
        (
            "tuned",
            "https://api.openai.com/v1/",
            None,
            ("openai-responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ),
        ("claude-opus-5", "http://lab:8000", None, (CHAT, "http://lab:8000/v1", None)),
        ("qwen", " http://lab/api/v4/chat/completions ", None, (CHAT, "http://lab/api/v4", None)),
        (
            "qwen",
            "http://lab/anthropic",
            "anthropic",
            ("anthropic", "http://lab/anthropic/v1", None),
        ),
        ("qwen", "http://lab/v1beta/", "gemini", ("gemini", "http://lab/v1beta", None)),
    ],
)
def test_a_makers_key_goes_to_that_maker_alone(monkeypatch, model, base_url, dialect, expected):
    for maker in ("ANTHROPIC", "OPENAI", "XAI"):
        monkeypatch.setenv(f"{maker}_API_KEY", f"{maker}_API_KEY\r\n")
    provider = choose_provider(model, ANY_DIALECT, base_url, dialect=dialect)
    assert (provider.dialect.name, provider.base_url, provider.key) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("claude-code --model claude-opus-5", "ANTHROPIC_API_KEY is not set"),
        ("claude-code", "name one with --model"),
        ("claude-code --model gemini-4-neon", "use --agent builtin"),
        ("codex-cli --model gpt-6-sol --effort huge", "codex-cli knows none, minimal"),
        ("builtin --model qwen", "name one with --base-url"),
        ("builtin --model qwen --base-url lab:8000", "takes a URL"),
        ("builtin --model qwen --base-url http://me:secret@lab", "may hold no user"),
        (
            "builtin --model qwen --base-url http://lab --api-key-env sk-secret",
            "not the key itself",
        ),
        ("builtin --model qwen --base-url http://lab --max-cost 5", "price of qwen is unknown"),
        ("oracle --max-turns 5", "oracle uses no model"),
        ("claude", "choose builtin, computer-use, claude-code"),
        ("no_such_module:Mine", "No module named 'no_such_module'"),
        ("json:JSONDecoder", "not a subclass"),
        ("nop --allow-host http://mirror", "no scheme or path"),
    ],
)
def test_a_bad_choice_is_named(ale, make_task, options, message):
    said = ale("run", make_task(), "--agent", *options.split(), status=3).stderr
    assert message in said
    assert "secret" not in said
    assert not (ale.cwd / "runs").exists()
