"""Which server answers for a model, in which dialect, and with whose key."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from appliance.errors import AleError
from appliance.network.dialects import DIALECTS
from appliance.network.dialects.base import Dialect

_CHAT = "openai-chat-completions"
_OPENAI = ("openai-responses", _CHAT)
_ENDPOINT = re.compile(r"(/(chat/completions|messages|responses))?/*$")


@dataclass(frozen=True)
class _Maker:
    models: str
    """How the names of its models start."""
    base_url: str
    key_variable: str
    dialects: tuple[str, ...]


_MAKERS = (
    _Maker("claude", "https://api.anthropic.com", "ANTHROPIC_API_KEY", ("anthropic",)),
    _Maker(r"gpt|o\d|codex", "https://api.openai.com", "OPENAI_API_KEY", _OPENAI),
    _Maker("grok", "https://api.x.ai", "XAI_API_KEY", _OPENAI),
    _Maker("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", ("gemini",)),
)


@dataclass(frozen=True)
class Provider:
    model: str
    dialect: Dialect
    base_url: str
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)

    def scrub(self, text: bytes) -> bytes:
        """Some servers repeat a key that they reject."""
        return text.replace(self.key.encode(), b"[key]") if self.key else text


def choose_provider(
    model: str,
    spoken: Sequence[str],
    base_url: str | None = None,
    key_variable: str | None = None,
    dialect: str | None = None,
) -> Provider:
    """`spoken` are the harness's dialects. A maker's key goes to no other host unless named."""
    if dialect and dialect not in spoken:
        raise AleError(f"--dialect {dialect}: this agent speaks only {', '.join(spoken)}")
    if base_url:
        origin = _origin(base_url := base_url.strip())
        maker = next((maker for maker in _MAKERS if maker.base_url == origin), None)
    elif maker := next((m for m in _MAKERS if re.match(m.models, model, re.IGNORECASE)), None):
        base_url = maker.base_url
    else:
        raise AleError(f"no provider is known for the model {model!r}; name one with --base-url")

    if not dialect:
        offered = maker.dialects if maker else (_CHAT, *spoken)
        if not (dialect := next((name for name in offered if name in spoken), None)):
            raise AleError(
                f"{model} is served as {offered[0]}, and this agent speaks {', '.join(spoken)}; "
                "use --agent builtin, or give --base-url a server that translates"
            )
    key_variable = key_variable or (maker.key_variable if maker else None)
    chosen = DIALECTS[dialect]
    key = _key(key_variable) if key_variable else None
    return Provider(model, chosen, _versioned(base_url, chosen), key_variable, key)


def _origin(base_url: str) -> str:
    try:
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            if url.username or url.query or url.fragment:
                raise AleError("--base-url is recorded, so it may hold no user, key or query")
            return f"{url.scheme}://{url.netloc.lower()}"
    except ValueError:
        pass
    raise AleError("--base-url takes a URL, such as http://127.0.0.1:8000/v1")


def _versioned(base_url: str, dialect: Dialect) -> str:
    """Providers document their URL with its version, without it, or with the whole endpoint."""
    url = _ENDPOINT.sub("", base_url, count=1)
    path = urlsplit(url).path
    is_whole = path if dialect.name in _OPENAI else re.search(r"/v\d\w*$", path)
    return url if is_whole else url + dialect.version


def _key(variable: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) and variable not in os.environ:
        raise AleError("--api-key-env takes the name of a variable that is set, not the key itself")
    if not (key := os.environ.get(variable, "").strip()):
        raise AleError(f"{variable} is not set; export the key in it, or give --api-key-env NAME")
    if not (key.isascii() and key.isprintable()):
        raise AleError(f"{variable} holds characters that no key has; set it again")
    return key
