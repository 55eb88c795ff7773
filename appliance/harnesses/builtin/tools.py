"""The shell and file tools. Each acts in the machine, as the agent."""

import base64
from typing import Annotated

from pydantic import Field

from appliance import limits
from appliance.errors import ErrandError
from appliance.harnesses.base import Session
from appliance.harnesses.tools import Request
from appliance.records.dialogue import Content, Picture

_FILE_BYTES = 3 * limits.MIB
_PICTURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class Shell(Request[Session]):
    """Run a command. Each starts afresh in the working directory. Background jobs live on."""

    command: str
    timeout_sec: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600

    async def perform(self, context: Session) -> Content:
        output = await context.shell(self.command, self.timeout_sec)
        if output.timed_out:
            raise ErrandError(f"{output.text}\n[killed after {self.timeout_sec:g} s]")
        if output.code:
            raise ErrandError(f"{output.text}\n[exit status {output.code}]")
        return [output.text]


class ReadFile(Request[Session]):
    """Read lines of a text file, or look at a PNG or JPEG picture."""

    path: str
    first_line: Annotated[int, Field(ge=1)] = 1
    lines: Annotated[int, Field(ge=1)] = 500

    async def perform(self, context: Session) -> Content:
        data = await _read(context, self.path)
        for start, media_type in _PICTURES.items():
            if data.startswith(start):
                return [self.path, Picture(media_type, base64.b64encode(data).decode())]
        rows = data.splitlines(keepends=True)
        shown = rows[self.first_line - 1 :][: self.lines]
        note = f"\n[the file has {len(rows)} lines]" if len(shown) < len(rows) else ""
        return [b"".join(shown).decode(errors="replace") + note]


class WriteFile(Request[Session]):
    """Write a text file, making its folder if need be."""

    path: str
    content: str

    async def perform(self, context: Session) -> Content:
        return await _write(context, self.path, self.content.encode())


class EditFile(Request[Session]):
    """Replace text that occurs exactly once in a file."""

    path: str
    old: Annotated[str, Field(min_length=1)]
    new: str

    async def perform(self, context: Session) -> Content:
        data, old = await _read(context, self.path), self.old.encode()
        if (times := data.count(old)) != 1:
            raise ErrandError(f"the old text occurs {times} times in the file, not once")
        return await _write(context, self.path, data.replace(old, self.new.encode()))


TOOLS: dict[str, type[Request[Session]]] = {
    "shell": Shell,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
}


async def _read(session: Session, path: str) -> bytes:
    return await session.on_file("read", path, most_bytes=_FILE_BYTES)


async def _write(session: Session, path: str, data: bytes) -> Content:
    await session.on_file("write", path, data)
    return [f"wrote {len(data)} bytes"]
