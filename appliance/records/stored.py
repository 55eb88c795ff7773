"""Read an episode's folder, finished or not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic_core import from_json

from appliance import limits
from appliance.documents import read_record
from appliance.records import envelope, result, runlock
from appliance.records.dialogue import Json
from appliance.records.result import Result
from appliance.records.runlock import RunLock

SCREENS = "screens"


@dataclass(frozen=True)
class Stored:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def is_signed(self) -> bool:
        """Which is not to say that the signature holds."""
        return (self.folder / envelope.FILE).exists()

    @cached_property
    def lock(self) -> RunLock:
        return read_record(self.folder / runlock.FILE, RunLock)

    @cached_property
    def result(self) -> Result:
        return read_record(self.folder / result.FILE, Result)

    def document(self, name: str) -> Json:
        """Empty if it is missing or unreadable."""
        with suppress(OSError, ValueError), (self.folder / name).open("rb") as file:
            value = from_json(file.read(4 * limits.RECORD_BYTES))
            return value if isinstance(value, dict) else {}
        return {}

    def trace(self, name: str) -> Iterator[Json]:
        return TraceReader(self.folder / name).news()

    def files(self, folder: str) -> list[Path]:
        """Those below one of its folders."""
        top = self.folder / folder
        return [top / name for name in sorted(envelope.contents(top))] if top.is_dir() else []


class TraceReader:
    """Follows a trace that may still be growing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def news(self) -> Iterator[Json]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                with suppress(ValueError):  # a power cut can leave a broken one
                    if isinstance(event := from_json(line), dict):
                        yield event
