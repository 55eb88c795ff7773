"""What the gateway needs to know of a model API."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from appliance.records.dialogue import Json, Prompt, Reply, Tool, ToolResult

STORED = "state that is stored with the provider"
FETCHED = "a URL for the provider to fetch"


@dataclass(frozen=True)
class Route:
    path: str
    """Below the provider's base URL."""
    is_metered: bool = True


@dataclass(frozen=True)
class Draft:
    """A request for a reply, before it is put in a dialect."""

    history: Sequence[Json]
    system: str = ""
    tools: Sequence[Tool] = ()
    effort: str | None = None
    most_output: int | None = None


class Dialect(ABC):
    name: ClassVar[str]
    version: ClassVar[str] = "/v1"
    passed_headers: ClassVar[tuple[str, ...]] = ()
    """The starts of the names of the headers that go on from the guest to the provider."""
    history_key: ClassVar[str]

    # To forward a call

    @abstractmethod
    def route(self, path: str, model: str) -> Route | None:
        """Where a request for `path` goes, or None if it is never forwarded."""

    def own_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def pin(self, body: Json, model: str) -> None:
        """Have this model and no other answer, at its list price, and report its usage."""

    @abstractmethod
    def objections(self, body: Json, web: bool) -> Iterator[str]:
        """What the request asks the provider for, besides a reply. `web` allows its web tools."""

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"type": "error", "error": {"type": kind, "code": status, "message": message}}

    # To record it

    def is_turn(self, body: Json) -> bool:
        """A request that forces one tool is a harness's errand, such as titling its session."""
        return not isinstance(body.get("tool_choice"), dict)

    @abstractmethod
    def news(self, body: Json) -> Iterator[Prompt | ToolResult]:
        """The system prompt, and what has been said since the model last spoke."""

    @abstractmethod
    def assemble(self, events: Iterable[Json]) -> Json:
        """The body that a stream adds up to, as far as it went. A failure is under `error`."""

    @abstractmethod
    def reply(self, body: Json) -> Reply: ...

    # To make one

    @abstractmethod
    def request(self, draft: Draft, model: str) -> tuple[Route, Json]:
        """A request for a streamed reply."""

    @abstractmethod
    def user_item(self, text: str) -> Json: ...

    @abstractmethod
    def result_items(self, results: Sequence[ToolResult]) -> list[Json]: ...


def present(**fields: object) -> Json:
    """Those of the fields that have a value."""
    return {name: value for name, value in fields.items() if value}
