"""Lines of text that can grow at the end. Whatever is put in is shown as text, and nothing else."""

import textwrap
from collections import deque

from rich.cells import cell_len, chop_cells
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from appliance.text import inert
from tui.cells import DIM
from tui.table import draw

_MOST_LINES = 20_000
_LONGEST_LINE = 4000


class Feed(ScrollView, can_focus=True):
    """It follows its end for as long as it is scrolled there."""

    BINDINGS = [Binding("j", "scroll_down", show=False), Binding("k", "scroll_up", show=False)]

    def __init__(self, if_empty: str = "", *, follows: bool = True) -> None:
        super().__init__()
        self.if_empty = if_empty
        self._follows = follows
        self._entries: deque[tuple[Content, str, str]] = deque(maxlen=_MOST_LINES)
        self._lines: list[tuple[Content, str, str]] = []
        self._width = 0

    def clear(self) -> None:
        self._entries.clear()
        self._lines = []
        self._grown(to_end=False)

    def add(self, text: str, style: str = "", label: Content | None = None) -> None:
        """`label` stands before its first line, and the rest are indented as far."""
        first = label or Content()
        later, was_at_end = Content(" " * first.cell_length), self.is_vertical_scroll_end
        for number, line in enumerate(text.replace("\r\n", "\n").split("\n")[-_MOST_LINES:]):
            entry = later if number else first, inert(line[:_LONGEST_LINE]).expandtabs(4), style
            self._entries.append(entry)
            self._wrap(*entry)
        del self._lines[: -2 * _MOST_LINES]
        self._grown(to_end=was_at_end and self._follows)

    def on_resize(self) -> None:
        if (width := self.size.width - 3) != self._width and width > 0:
            self._width, self._lines = width, []
            for entry in self._entries:
                self._wrap(*entry)
            self._grown(to_end=self._follows)

    def _wrap(self, label: Content, text: str, style: str) -> None:
        room = max(self._width - label.cell_length, 10) if self._width else _LONGEST_LINE
        first, *rest = [text] if len(text) * 2 <= room else _wrapped(text, room)
        self._lines.append((label, first, style))
        self._lines += [(Content(" " * label.cell_length), piece, style) for piece in rest]

    def _grown(self, *, to_end: bool) -> None:
        self.virtual_size = Size(0, len(self._lines))
        if to_end:
            self.scroll_target_y = self.scroll_y = self.max_scroll_y
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if (index := self.scroll_offset.y + y) < len(self._lines):
            label, text, style = self._lines[index]
            line = Content.assemble(" ", label, (text, style))
        else:
            line = Content.styled(self.if_empty * (y == 1 and not self._lines), DIM).center(
                self.size.width
            )
        return draw(self, line, self.visual_style)


def _wrapped(text: str, width: int) -> list[str]:
    """At spaces where there are any, and else anywhere."""
    lines = textwrap.wrap(text, width, break_on_hyphens=False) if cell_len(text) > width else [text]
    return [piece for line in lines for piece in chop_cells(line, width)] or [""]
