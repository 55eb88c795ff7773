"""A machine's keyboard and mouse, worked through the hypervisor.

Every queue between QEMU and a guest's programs is short, and drops what does not fit. So text goes
in bursts, and after each a press of Num Lock, whose lamp says that the guest has caught up.
"""

import asyncio
from collections.abc import Sequence
from typing import Literal

from appliance.host.threads import in_thread
from appliance.host.timers import Timers
from appliance.taskspec.systems import System
from appliance.vm import keys, vnc
from appliance.vm.domain import Domain
from appliance.vm.keys import Chord, Key
from appliance.vm.pc import Pc

Button = Literal["left", "right", "middle"]
Direction = Literal["up", "down", "left", "right"]
Point = tuple[float, float]
"""From 0 to GRID on both axes, whatever the resolution."""

GRID = 1000

_TABLET = 0x7FFF
_VIRTIO_BURST, _PS2_BURST = 24, 8
"""Presses and releases. virtio has room for 32, and PS/2 for 16 bytes, three to a key."""
_LAMP_SEC = 20
_PACE_SEC = 0.03
_DRAG_STEPS = 8


class Desk:
    def __init__(self, domain: Domain, system: System, timers: Timers) -> None:
        self.position: Point = (0, 0)
        self.turn = asyncio.Lock()
        """Whoever works it holds this."""
        self._domain = domain
        self._timers = timers
        self._burst, self._by_number = _VIRTIO_BURST, keys.by_number_on_our_desktop
        if isinstance(domain.hardware, Pc):
            self._burst = _PS2_BURST
            self._by_number = (
                keys.by_number_on_windows if system.os == "windows" else keys.by_number_on_linux
            )
        self._is_heard = True

    async def set_keys(self, events: Sequence[Key]) -> None:
        for start in range(0, len(events), self._burst):
            if start:
                await asyncio.sleep(_PACE_SEC)
            await self._send(*map(_key, events[start : start + self._burst]))

    async def type(self, text: str) -> None:
        """Raises ValueError, before any key is pressed, for a character that cannot be typed."""
        bursts = _bursts(keys.chords_for(text, self._by_number), self._burst)
        async with vnc.lamps(self._domain) as lamps:
            await self._toggle("num_lock", lamps)  # an earlier Caps Lock may still be on its way
            if has_capitals := lamps.is_lit("caps_lock"):
                await self._toggle("caps_lock", lamps)
            for burst in bursts:
                await self.set_keys(burst)
                await self._toggle("num_lock", lamps)
            if len(bursts) % 2 == 0:  # both locks are left as they were found
                await self._toggle("num_lock", lamps)
            if has_capitals:
                await self._toggle("caps_lock", lamps)

    async def put_out_lamps(self) -> None:
        """Before a template is saved: a fork's QEMU takes them to be out."""
        async with vnc.lamps(self._domain) as lamps:
            if lamps.is_lit("num_lock"):
                await self._toggle("num_lock", lamps)

    async def has_lamps(self) -> bool:
        await self.type("")
        return self._is_heard

    async def move(self, to: Point) -> None:
        self.position = to
        await self._send(_axis("x", to[0]), _axis("y", to[1]))

    async def set_button(self, button: Button, *, is_down: bool) -> None:
        await self._send(_button(button, is_down))

    async def click(self, button: Button, times: int) -> None:
        for _ in range(times):
            await self.set_button(button, is_down=True)
            await self.set_button(button, is_down=False)

    async def drag(self, button: Button, to: Point) -> None:
        """In steps, since a program takes a single jump for a click."""
        (x, y), (to_x, to_y) = self.position, to
        await self.set_button(button, is_down=True)
        for step in range(1, _DRAG_STEPS + 1):
            await asyncio.sleep(_PACE_SEC)
            await self.move(
                (x + (to_x - x) * step / _DRAG_STEPS, y + (to_y - y) * step / _DRAG_STEPS)
            )
        await asyncio.sleep(_PACE_SEC)
        await self.set_button(button, is_down=False)

    async def scroll(self, direction: Direction, notches: int) -> None:
        """The wheel turns one way only. With Shift, programs take that to be sideways."""
        wheel = "wheel-up" if direction in ("up", "left") else "wheel-down"
        shift = ["shift"] * (direction in ("left", "right"))
        await self.set_keys([Key(code, True) for code in shift])
        for _ in range(notches):
            await asyncio.sleep(_PACE_SEC / 3)
            await self._send(_button(wheel, True))
            await self._send(_button(wheel, False))
        if shift:
            await asyncio.sleep(_PACE_SEC)
            await self.set_keys([Key("shift", False)])

    async def _toggle(self, lock: vnc.Lock, lamps: vnc.Lamps) -> None:
        """A guest that never lights a lamp, as firmware does not, is only given time."""
        await self.set_keys(keys.chord(lock))
        try:
            async with self._timers.timeout(_LAMP_SEC if self._is_heard else _PACE_SEC * 4):
                await lamps.await_change(lock)
            self._is_heard = True
        except TimeoutError:
            self._is_heard = False

    async def _send(self, *events: dict[str, object]) -> None:
        await self._timers.running.wait()  # a paused machine takes none
        await in_thread(self._domain.send_input, events)


async def send_keys(domain: Domain, events: Sequence[Key]) -> None:
    """To a machine that has no guest agent yet."""
    await in_thread(domain.send_input, list(map(_key, events)))


def _bursts(chords: Sequence[Chord], most: int) -> list[Chord]:
    bursts: list[Chord] = []
    for each in chords:
        if not bursts or len(bursts[-1]) + len(each) > most:
            bursts.append([])
        bursts[-1] += each
    return bursts


def _key(key: Key) -> dict[str, object]:
    code = {"type": "qcode", "data": key.code}
    return {"type": "key", "data": {"key": code, "down": key.is_down}}


def _button(name: str, is_down: bool) -> dict[str, object]:
    return {"type": "btn", "data": {"button": name, "down": is_down}}


def _axis(axis: str, place: float) -> dict[str, object]:
    value = min(round(place * (_TABLET + 1) / GRID), _TABLET)
    return {"type": "abs", "data": {"axis": axis, "value": value}}
