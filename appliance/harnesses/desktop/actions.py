"""What an agent can do at a desktop. Each goes through the hypervisor."""

import asyncio
import base64
from abc import abstractmethod
from typing import Annotated

from pydantic import BeforeValidator, Field

from appliance.errors import ErrandError
from appliance.harnesses.base import Files
from appliance.harnesses.tools import Request
from appliance.records.dialogue import Content, Picture
from appliance.taskspec.fields import AnyCase
from appliance.vm import keys
from appliance.vm.desk import GRID, Button, Desk, Direction
from appliance.vm.keys import Key

Coordinate = Annotated[
    list[Annotated[float, Field(ge=0, le=GRID)]],
    Field(
        min_length=2, max_length=2, description=f"[x, y], each from 0 to {GRID}, from the top left"
    ),
]
Keys = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1, max_length=8, description='such as ["ctrl", "s"], ["enter"] or ["f5"]'),
]
AnyButton = Annotated[Button, AnyCase]


class _AtTheDesk(Request[Files]):
    async def perform(self, context: Files) -> Content:
        desk = context.machine.desk
        async with desk.turn:
            try:
                return [await self.do(desk) or "done"]
            except ValueError as error:
                raise ErrandError(str(error)) from None

    @abstractmethod
    async def do(self, desk: Desk) -> str | None: ...


class Screenshot(Request[Files]):
    """Look at the screen. With save_path, the picture is also written there as a PNG file."""

    save_path: str | None = None

    async def perform(self, context: Files) -> Content:
        png = await context.machine.screen.picture()
        if self.save_path:
            await context.on_file("write", self.save_path, png)
        size = f"{int.from_bytes(png[16:20])}x{int.from_bytes(png[20:24])}"
        about = f"{size} pixels; coordinates run from 0 to {GRID} on both axes"
        return [about, Picture("image/png", base64.b64encode(png).decode())]


class Click(_AtTheDesk):
    """Click, at a place or where the pointer is. Two clicks are a double click."""

    coordinate: Coordinate | None = None
    button: AnyButton = "left"
    clicks: Annotated[int, Field(ge=1, le=3)] = 1

    async def do(self, desk: Desk) -> None:
        await _move(desk, self.coordinate)
        await desk.click(self.button, self.clicks)


class MouseMove(_AtTheDesk):
    """Move the pointer."""

    coordinate: Coordinate

    async def do(self, desk: Desk) -> None:
        await _move(desk, self.coordinate)


class Drag(_AtTheDesk):
    """Drag to coordinate, from start_coordinate or from where the pointer is."""

    coordinate: Coordinate
    start_coordinate: Coordinate | None = None
    button: AnyButton = "left"

    async def do(self, desk: Desk) -> None:
        await _move(desk, self.start_coordinate)
        await desk.drag(self.button, (self.coordinate[0], self.coordinate[1]))


class MouseDown(_AtTheDesk):
    """Press a button of the mouse, and keep it down."""

    button: AnyButton = "left"

    async def do(self, desk: Desk) -> None:
        await desk.set_button(self.button, is_down=True)


class MouseUp(_AtTheDesk):
    """Let a button of the mouse go."""

    button: AnyButton = "left"

    async def do(self, desk: Desk) -> None:
        await desk.set_button(self.button, is_down=False)


class Scroll(_AtTheDesk):
    """Turn the wheel by some notches, at a place or where the pointer is."""

    direction: Annotated[Direction, AnyCase]
    amount: Annotated[int, Field(ge=1, le=100)]
    coordinate: Coordinate | None = None

    async def do(self, desk: Desk) -> None:
        await _move(desk, self.coordinate)
        await desk.scroll(self.direction, self.amount)


class CursorPosition(_AtTheDesk):
    """Tell where the pointer was last put."""

    async def do(self, desk: Desk) -> str:
        return str([round(each) for each in desk.position])


class Type(_AtTheDesk):
    """Type text exactly, in any script. A new line is Enter, and a tab is Tab."""

    text: Annotated[str, Field(max_length=20_000)]

    async def do(self, desk: Desk) -> None:
        await desk.type(self.text)


class PressKey(_AtTheDesk):
    """Press keys together, and let them go."""

    keys: Keys

    async def do(self, desk: Desk) -> None:
        if len(self.keys) == len(only := self.keys[0]) == 1 and not only.isascii():
            await desk.type(only)
        else:
            await desk.set_keys(keys.chord(*keys.codes_of(self.keys)))


class KeyDown(_AtTheDesk):
    """Press keys, and keep them down."""

    keys: Keys

    async def do(self, desk: Desk) -> None:
        await desk.set_keys([Key(code, True) for code in keys.codes_of(self.keys)])


class KeyUp(_AtTheDesk):
    """Let keys go."""

    keys: Keys

    async def do(self, desk: Desk) -> None:
        await desk.set_keys([Key(code, False) for code in keys.codes_of(self.keys)[::-1]])


class HoldKey(_AtTheDesk):
    """Hold keys down for some seconds."""

    keys: Keys
    duration: Annotated[float, Field(ge=0, le=100)]

    async def do(self, desk: Desk) -> None:
        await KeyDown(keys=self.keys).do(desk)
        try:
            await asyncio.sleep(self.duration)
        finally:
            await KeyUp(keys=self.keys).do(desk)


class Wait(Request[Files]):
    """Wait for some seconds."""

    duration: Annotated[float, Field(ge=0, le=600)]

    async def perform(self, context: Files) -> Content:
        await asyncio.sleep(self.duration)
        return ["done"]


async def _move(desk: Desk, to: list[float] | None) -> None:
    if to:
        await desk.move((to[0], to[1]))


TOOLS: dict[str, type[Request[Files]]] = {
    "screenshot": Screenshot,
    "click": Click,
    "mouse_move": MouseMove,
    "drag": Drag,
    "mouse_down": MouseDown,
    "mouse_up": MouseUp,
    "scroll": Scroll,
    "cursor_position": CursorPosition,
    "type": Type,
    "key": PressKey,
    "key_down": KeyDown,
    "key_up": KeyUp,
    "hold_key": HoldKey,
    "wait": Wait,
}
