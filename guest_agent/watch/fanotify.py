"""Hear of each file that is opened, before it is, and of each name that is made."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from guest_agent import kernel

WRITTEN, OPENING, EXECUTING = 0x8, 0x1_0000, 0x4_0000

_MOVED_TO, _CREATED = 0x80, 0x100
_COMMON = 0x1 | 0x10 | 0x100  # closed on exec, with no limit to its queue, and by thread
_NONBLOCK, _ASKS_FIRST, _WITH_NAMES = 0x2, 0x4, 0xC00
_ON_FILE_SYSTEM, _ON_MOUNT = 0x101, 0x11
_EVENT = struct.Struct("8xQii")
_NAMED = struct.Struct("I16xi12xI4x")
_ALLOW, _DENY = 1, 2


class Event(NamedTuple):
    kind: int
    file: int
    thread: int


class Opens:
    """Its own process must open nothing that it watches: that would wait for itself."""

    def __init__(self, mounts: list[str]) -> None:
        """It hears of the root file system through any mount, and of these mounts."""
        self.descriptor = kernel.fanotify(_COMMON | _ASKS_FIRST)
        for how, path in ((_ON_FILE_SYSTEM, "/"), *((_ON_MOUNT, mount) for mount in mounts)):
            kernel.mark(self.descriptor, how, WRITTEN | OPENING | EXECUTING, path)

    def events(self) -> Iterator[Event]:
        return map(Event._make, _EVENT.iter_unpack(os.read(self.descriptor, 256 * _EVENT.size)))

    def answer(self, event: Event, *, allow: bool) -> None:
        if event.kind & (OPENING | EXECUTING):
            with suppress(FileNotFoundError):  # it was killed while it waited
                os.write(self.descriptor, struct.pack("iI", event.file, _ALLOW if allow else _DENY))
        os.close(event.file)


class Names:
    def __init__(self, file_system: str) -> None:
        self.descriptor = kernel.fanotify(_COMMON | _NONBLOCK | _WITH_NAMES)
        kernel.mark(self.descriptor, _ON_FILE_SYSTEM, _CREATED | _MOVED_TO, file_system)

    def news(self) -> Iterator[tuple[int, str]]:
        """Each thread, and the name that it made."""
        with suppress(BlockingIOError):
            while data := os.read(self.descriptor, 1 << 16):
                at = 0
                while at < len(data):
                    length, thread, handle = _NAMED.unpack_from(data, at)
                    name = data[at + _NAMED.size + handle : at + length].partition(b"\0")[0]
                    yield thread, os.fsdecode(name)
                    at += length
