"""What every tab of an episode is."""

from pathlib import Path

from textual.containers import Container

from appliance import api

_TAIL_BYTES = 256 << 10


class Pane(Container):
    title = ""
    """If not its class's name."""

    def __init__(self, stored: api.Stored) -> None:
        super().__init__()
        self.stored = stored

    def catch_up(self, row: api.EpisodeRow) -> None:
        """Called about once a second, while it is in view."""
        raise NotImplementedError

    def take_focus(self) -> None:
        for child in self.query("*"):
            if child.can_focus and child.display:
                child.focus()
                return


class Tail:
    """Follows a log. Of much that is new, it gives only the end."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path = path
        self._offset = offset

    def news(self, *, is_growing: bool, until: int | None = None) -> str:
        """Whole lines, while it may grow; unless there is nothing else."""
        try:
            with self._path.open("rb") as file:
                end = file.seek(0, 2) if until is None else until
                start = file.seek(max(self._offset, end - _TAIL_BYTES))
                data = file.read(max(end - start, 0))
        except OSError:
            return ""
        data = data[: data.rfind(b"\n") + 1 or None] if is_growing else data
        gap = f"[{start - self._offset:,} bytes are not shown]\n" if start > self._offset else ""
        self._offset = start + len(data)
        return gap + data.decode(errors="replace").removesuffix("\n")
