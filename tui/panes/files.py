"""An episode's logs and artifacts: a list, and a preview of the file under the cursor."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult

from appliance import api
from appliance.text import brief
from tui import cells
from tui.feed import Feed
from tui.panes.base import Pane, Tail
from tui.panes.picture import Picture, decode
from tui.table import Column, Table

_TEXT_BYTES = 64 << 10
_PICTURE_BYTES = 32 << 20


class File(NamedTuple):
    name: str
    path: Path
    size: int


_COLUMNS: list[Column[File]] = [
    Column("FILE", 10, lambda file: cells.plain(file.name), lambda file: file.name, grows=1),
    Column(
        "SIZE",
        7,
        lambda file: cells.plain(f"{brief(file.size)}B", cells.DIM),
        lambda file: file.size,
        right=True,
    ),
]


class _Files(Pane):
    def __init__(self, stored: api.Stored) -> None:
        super().__init__(stored)
        self.table = Table(_COLUMNS, lambda file: file.path)
        self._previewed: Path | None = None
        self._tail: Tail | None = None
        self._is_live = self._is_listed = False

    def compose(self) -> ComposeResult:
        yield self.table
        yield Feed(follows=isinstance(self, Logs))
        yield Picture()

    def listing(self) -> list[File]:
        raise NotImplementedError

    def catch_up(self, row: api.EpisodeRow) -> None:
        self._is_live = bool(row.live)
        if not self._is_listed:
            self._is_listed = self.stored.is_signed
            with suppress(OSError):  # one may go while it is listed
                self.table.show(self.listing())
        self._follow()

    def on_table_moved(self, event: Table.Moved) -> None:
        event.stop()
        if (file := self.table.current) and file.path != self._previewed:
            self._previewed, self._tail = file.path, None
            self.query_one(Feed).clear()
            with suppress(OSError):
                self._preview(file)

    def _preview(self, file: File) -> None:
        with file.path.open("rb") as content:
            start = content.read(_TEXT_BYTES)
            image = decode(start + content.read(_PICTURE_BYTES)) if b"\0" in start else None
        self.set_class(bool(image), "screen")
        self.query_one(Picture).show(image)
        if isinstance(self, Logs) and not image:
            self._tail = Tail(file.path)
            self._follow()
        elif b"\0" in start:
            self.query_one(Feed).add(
                f"{file.size:,} bytes that are neither text nor a picture", cells.DIM
            )
        else:
            self.query_one(Feed).add(start.decode(errors="replace"))
            if file.size > len(start):
                self.query_one(Feed).add(f"[{file.size - len(start):,} more bytes]", cells.DIM)

    def _follow(self) -> None:
        if self._tail and (news := self._tail.news(is_growing=self._is_live)):
            self.query_one(Feed).add(news)


class Logs(_Files):
    def listing(self) -> list[File]:
        self.table.if_empty = "No output yet."
        paths = [*self.stored.files("logs"), *self.stored.files("machines")]
        found = (
            File(str(p.relative_to(self.stored.folder)).partition("/")[2], p, p.stat().st_size)
            for p in paths
        )
        return [file for file in found if file.size]


class Artifacts(_Files):
    def listing(self) -> list[File]:
        self.table.if_empty = (
            "Collected when\nthe agent stops." if self._is_live else "The agent left none."
        )
        top = self.stored.folder / "artifacts"
        found = (path for path in self.stored.files("artifacts") if path.parent != top)
        return [File(str(p.relative_to(top)).partition("/")[2], p, p.stat().st_size) for p in found]
