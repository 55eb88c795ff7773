"""The shell and file tools. Each acts in the machine, as the agent."""

import base64
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from shlex import quote
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from appliance import limits
from appliance.harnesses.base import Output, Session
from appliance.records.dialogue import Content, Json, Picture, Tool, ToolCall, ToolResult

Action = Callable[[Json], Awaitable[Content]]

_FILE_BYTES = 3 * limits.MIB
_PICTURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class ToolError(Exception):
    """What went wrong, in words for the model."""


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
                raise ToolError(f"there is no such tool; there are {', '.join(self._actions)}")
            return ToolResult(call.id, call.name, await action(call.arguments))
        except ToolError as error:
            return ToolResult(call.id, call.name, [str(error)], is_error=True)


class Shell(BaseModel):
    """Run a bash command. Each starts afresh in the working directory. Background jobs live on."""

    command: str
    timeout_sec: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600

    async def perform(self, session: Session) -> Content:
        output = await session.shell(self.command, self.timeout_sec)
        if output.timed_out:
            raise ToolError(f"{output.text}\n[killed after {self.timeout_sec:g} s]")
        if output.code:
            raise ToolError(f"{output.text}\n[exit status {output.code}]")
        return [output.text]


class ReadFile(BaseModel):
    """Read lines of a text file, or look at a PNG or JPEG picture."""

    path: str
    first_line: Annotated[int, Field(ge=1)] = 1
    lines: Annotated[int, Field(ge=1)] = 500

    async def perform(self, session: Session) -> Content:
        data = await _read(session, self.path)
        for start, media_type in _PICTURES.items():
            if data.startswith(start):
                return [self.path, Picture(media_type, base64.b64encode(data).decode())]
        rows = data.splitlines(keepends=True)
        shown = rows[self.first_line - 1 :][: self.lines]
        note = f"\n[the file has {len(rows)} lines]" if len(shown) < len(rows) else ""
        return [b"".join(shown).decode(errors="replace") + note]


class WriteFile(BaseModel):
    """Write a text file, making its folder if need be."""

    path: str
    content: str

    async def perform(self, session: Session) -> Content:
        return await _write(session, self.path, self.content.encode())


class EditFile(BaseModel):
    """Replace text that occurs exactly once in a file."""

    path: str
    old: Annotated[str, Field(min_length=1)]
    new: str

    async def perform(self, session: Session) -> Content:
        data, old = await _read(session, self.path), self.old.encode()
        if (times := data.count(old)) != 1:
            raise ToolError(f"the old text occurs {times} times in the file, not once")
        return await _write(session, self.path, data.replace(old, self.new.encode()))


_Own = Shell | ReadFile | WriteFile | EditFile
_OWN: dict[str, type[_Own]] = {
    "shell": Shell,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
}


def own_tools(session: Session) -> list[tuple[Tool, Action]]:
    return [
        (_described(name, kind), partial(_perform, session, kind)) for name, kind in _OWN.items()
    ]


def _described(name: str, kind: type[_Own]) -> Tool:
    schema = kind.model_json_schema()
    keys: dict[str, Any] = {
        key: {each: about[each] for each in ("type", "default") if each in about}
        for key, about in schema["properties"].items()
    }
    parameters = {"type": "object", "properties": keys, "required": schema["required"]}
    return Tool(name, schema["description"], parameters)


async def _perform(session: Session, kind: type[_Own], arguments: Json) -> Content:
    try:
        request = kind.model_validate(arguments)
    except ValidationError as error:
        raise ToolError("; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())) from None
    return await request.perform(session)


async def _read(session: Session, path: str) -> bytes:
    script = f"head -c {_FILE_BYTES + 1} <{_word(path)}"
    output = _succeeded(await session.shell(script, most_bytes=_FILE_BYTES))
    if output.omitted:
        raise ToolError(f"the file is over {_FILE_BYTES // limits.MIB} MiB; use the shell")
    return output.data


async def _write(session: Session, path: str, data: bytes) -> Content:
    script = f'file={_word(path)}; mkdir -p -- "$(dirname -- "$file")" && cat >"$file"'
    _succeeded(await session.shell(script, stdin=data))
    return [f"wrote {len(data)} bytes"]


def _word(path: str) -> str:
    return f"~/{quote(path[2:])}" if path.startswith("~/") else quote(path)


def _succeeded(output: Output) -> Output:
    if output.code or output.timed_out:
        raise ToolError(output.text[-limits.EXCERPT_BYTES :] or "it did not finish")
    return output
