"""Tools for a model. Each is a class: its fields are its arguments, and its text describes it."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cache, partial
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from appliance.errors import ErrandError
from appliance.records.dialogue import Content, Json, Tool, ToolCall, ToolResult

Action = Callable[[Json], Awaitable[Content]]
"""It raises ErrandError, in words for the model."""
Context = TypeVar("Context", contravariant=True)

_PORTABLE_KEYS = ("type", "default", "enum", "description")
"""Of a JSON schema, those that every provider takes."""


class Request(BaseModel, Generic[Context]):
    @abstractmethod
    async def perform(self, context: Context) -> Content: ...


class Toolbox:
    def __init__(self, tools: Iterable[tuple[Tool, Action]]) -> None:
        self.offered: list[Tool] = []
        self._actions: dict[str, Action] = {}
        self.add(tools)

    def add(self, tools: Iterable[tuple[Tool, Action]]) -> None:
        for tool, action in tools:
            self.offered.append(tool)
            self._actions[tool.name] = action

    async def call(self, call: ToolCall) -> ToolResult:
        try:
            if not (action := self._actions.get(call.name)):
                raise ErrandError(f"there is no such tool; there are {', '.join(self._actions)}")
            return ToolResult(call.id, call.name, await action(call.arguments))
        except ErrandError as error:
            return ToolResult(call.id, call.name, [str(error)], is_error=True)


def tools_for(
    context: Context, kinds: Mapping[str, type[Request[Context]]]
) -> list[tuple[Tool, Action]]:
    return [
        (_described(name, kind), partial(_perform, context, kind)) for name, kind in kinds.items()
    ]


@cache
def _described(name: str, kind: type[BaseModel]) -> Tool:
    schema = kind.model_json_schema()
    keys = {key: _portable(about) for key, about in schema["properties"].items()}
    parameters = {"type": "object", "properties": keys, "required": schema.get("required", [])}
    return Tool(name, schema["description"], parameters)


def _portable(schema: Json) -> Json:
    """Of an argument that may be None, only the other case."""
    schema = schema | schema.get("anyOf", [{}])[0]
    items = {"items": _portable(schema["items"])} if "items" in schema else {}
    return {key: schema[key] for key in _PORTABLE_KEYS if schema.get(key) is not None} | items


async def _perform(context: Context, kind: type[Request[Context]], arguments: Json) -> Content:
    try:
        request = kind.model_validate(arguments)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ErrandError("; ".join(faults)) from None
    return await request.perform(context)
