"""What is said to a model and by it, in one form for every provider's dialect."""

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True)
class Picture:
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


Content = list[str | Picture]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    """A JSON schema."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    """Empty if the provider gives calls none."""
    name: str
    arguments: Json


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    """Either this or `call_id` may be empty, as the dialect has it."""
    content: Content
    is_error: bool = False


@dataclass(frozen=True)
class Prompt:
    source: Literal["system", "user"]
    content: Content


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    """With those read from the provider's cache and those written to it."""
    output: int = 0
    """With those of reasoning."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0
    """Those of `cache_write` that are kept for longer, at a higher price."""


Stop = Literal["end", "length", "refusal"]


@dataclass(frozen=True)
class Reply:
    id: str = ""
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tokens: Tokens | None = None
    stop: Stop | None = None
    """None if the reply broke off."""
    items: list[Json] = field(default_factory=list)
    """The reply as the next request must repeat it."""


def text_of(content: Content) -> str:
    return "\n".join(part for part in content if isinstance(part, str))
