"""A table that draws only the lines in view, so it costs the same with any number of rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from tui.cells import DIM

R = TypeVar("R")

_GAP = 2


@dataclass(frozen=True)
class Column(Generic[R]):
    title: str
    width: int
    cell: Callable[[R], Content]
    order: Callable[[R], Any] | None = None
    grows: int = 0
    """Its share of the width that is left over."""
    needs: int = 0
    """It is left out of a table that is narrower than this."""
    right: bool = False


class Table(ScrollView, Generic[R], can_focus=True):
    COMPONENT_CLASSES = {"table--header", "table--cursor"}
    BINDINGS = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
        Binding("enter", "choose", show=False),
        Binding("s", "sort", "sort", show=False),
        Binding("S", "reverse", show=False),
    ]

    class Moved(Message):
        pass

    class Chosen(Message):
        pass

    def __init__(
        self, columns: Sequence[Column[R]], key: Callable[[R], Hashable], id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self.rows: list[R] = []
        self.cursor = 0
        self.if_empty = ""
        self.sorted_by: Column[R] | None = None
        self._is_reversed = False
        self._columns = columns
        self._key = key
        self._given: list[R] = []

    @property
    def current(self) -> R | None:
        return self.rows[self.cursor] if self.rows else None

    def show(self, rows: list[R]) -> None:
        """The cursor stays on its row, wherever that has gone."""
        before, self._given = self.current, rows
        order = self.sorted_by and self.sorted_by.order
        self.rows = sorted(rows, key=order, reverse=self._is_reversed) if order else rows
        self.cursor = min(self.cursor, max(len(rows) - 1, 0))
        if (
            before is not None
            and rows
            and self._key(self.rows[self.cursor]) != (key := self._key(before))
        ):
            places = (index for index, row in enumerate(self.rows) if self._key(row) == key)
            self._go(next(places, self.cursor))
        self.virtual_size = Size(0, len(rows) + 1)
        self.refresh()
        if before != self.current:
            self.post_message(self.Moved())

    def action_move(self, by: int) -> None:
        self._go(self.cursor + by)

    def action_page(self, by: int) -> None:
        self._go(self.cursor + by * (self.size.height - 2))

    def action_choose(self) -> None:
        if self.rows:
            self.post_message(self.Chosen())

    def action_sort(self) -> None:
        choices = [None, *(column for column, _ in self._layout() if column.order)]
        at = choices.index(self.sorted_by) if self.sorted_by in choices else 0
        self._sort(choices[(at + 1) % len(choices)], reverse=False)

    def action_reverse(self) -> None:
        self._sort(self.sorted_by, reverse=not self._is_reversed)

    def _sort(self, column: Column[R] | None, *, reverse: bool) -> None:
        self.sorted_by, self._is_reversed, self.rows = column, reverse, []
        self.show(self._given)
        self._go(0)

    def _go(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.rows) - 1))
        top = min(max(self.scroll_offset.y, self.cursor - self.size.height + 2), self.cursor)
        self.scroll_to(y=top, animate=False, immediate=True)
        self.refresh()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if not (at := event.get_content_offset(self)):
            return
        if at.y:
            self._go(self.scroll_offset.y + at.y - 1)
            if event.chain == 2:
                self.action_choose()
            return
        edge = 0
        for column, width in self._layout():
            if at.x <= (edge := edge + width + _GAP):
                self._sort(column, reverse=column is self.sorted_by and not self._is_reversed)
                return

    def _layout(self) -> list[tuple[Column[R], int]]:
        room = self.scrollable_content_region.width
        shown = [column for column in self._columns if column.needs <= room]
        spare = max(room - sum(column.width + _GAP for column in shown), 0)
        shares = sum(column.grows for column in shown) or 1
        return [(column, column.width + spare * column.grows // shares) for column in shown]

    def render_line(self, y: int) -> Strip:
        index, style = self.scroll_offset.y + y - 1, self.visual_style
        if y == 0:
            line, style = self._line(self._heading), self.get_visual_style("table--header")
        elif index < len(self.rows):
            line = self._line(lambda column: column.cell(self.rows[index]))
            style = self.get_visual_style("table--cursor") if index == self.cursor else style
        else:
            lines = [] if self.rows else ["", *self.if_empty.splitlines()]
            line = Content.styled(lines[y - 1] if y <= len(lines) else "", DIM).center(
                self.size.width
            )
        return draw(self, line, style)

    def _heading(self, column: Column[R]) -> Content:
        arrow = "▼" if self._is_reversed else "▲"
        return Content(column.title + arrow * (column is self.sorted_by))

    def _line(self, cell: Callable[[Column[R]], Content]) -> Content:
        cells = []
        for column, width in self._layout():
            content = cell(column).truncate(width, ellipsis=True)
            padding = width - content.cell_length
            cells.append(content.pad_left(padding) if column.right else content.pad_right(padding))
        return Content(" " * _GAP).join(cells).pad_left(1)


def draw(widget: ScrollView, line: Content, style: Any) -> Strip:
    width = widget.size.width
    strips = Visual.to_strips(
        widget, line.truncate(width, pad=True), width, 1, style, apply_selection=False
    )
    return strips[0] if strips else Strip.blank(width, style.rich_style)
