"""Receive files from a guest. Names, sizes and counts are all treated as hostile."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, BinaryIO, Literal, Self

from pydantic import Field

from appliance import limits
from appliance.documents import Record
from appliance.errors import GuestError

_LONGEST_HEADER = 32 * limits.KIB
_MOST_SKIPS_NAMED = 100


class Header(Record):
    rule: Annotated[int, Field(ge=0)]
    path: str
    kind: Literal["file", "directory", "other"]
    mode: Annotated[int, Field(ge=0, le=0o777)]
    size: Annotated[int, Field(ge=0)]


class Received(Record):
    source: str
    kind: Literal["file", "directory"]
    stored_path: str
    mode: int
    size_bytes: int


class Receiver:
    """Stores each rule's files under `folder/<rule>/`. Only plain files and folders are made."""

    def __init__(
        self, folder: Path, patterns: Sequence[str], most_bytes: int, any_case: bool = False
    ) -> None:
        self.entries: list[Received] = []
        self.skipped: list[str] = []
        self.limit_reached: str | None = None
        self._folder = folder
        self._fold = str.lower if any_case else str
        self._patterns = [PurePosixPath(self._fold(pattern)).parts for pattern in patterns]
        self._most_bytes = most_bytes
        self._count = self._listing = self._bytes = self._remaining = 0
        self._line = b""
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A file that was cut short is not evidence of anything."""
        if self._file:
            self._file.close()
            (self._folder / self.entries.pop().stored_path).unlink()

    def feed(self, data: bytes) -> None:
        at = 0
        while at < len(data) and not self.limit_reached:
            at = self._take_content(data, at) if self._remaining else self._take_header(data, at)
            if self._file and not self._remaining:
                self._file.close()
                self._file = None

    def _take_content(self, data: bytes, at: int) -> int:
        content = data[at : at + self._remaining]
        self._remaining -= len(content)
        if self._file:
            self._file.write(content)
        return at + len(content)

    def _take_header(self, data: bytes, at: int) -> int:
        end = data.find(b"\n", at) + 1 or len(data)
        self._line += data[at:end]
        if len(self._line) > _LONGEST_HEADER:
            raise GuestError("the guest sent a malformed archive: an endless header")
        if self._line.endswith(b"\n"):
            line, self._line = self._line, b""
            self._listing += len(line)
            try:
                self._begin(Header.model_validate(json.loads(line)))
            except (ValueError, RecursionError, FileExistsError, NotADirectoryError) as error:
                raise GuestError(f"the guest sent a malformed archive: {error!s:.200}") from None
        return end

    def _begin(self, header: Header) -> None:
        stored = self._place(header)
        self._remaining = header.size
        self._count += 1
        self._bytes += header.size
        if self._count > limits.TREE_ENTRIES:
            self.limit_reached = f"more than {limits.TREE_ENTRIES} entries"
        elif self._listing > limits.LISTING_BYTES:
            self.limit_reached = f"more than {limits.LISTING_BYTES // limits.MIB} MiB of names"
        elif self._bytes > self._most_bytes:
            self.limit_reached = f"more than {self._most_bytes // limits.MIB} MiB"
        elif header.kind == "other" or not _is_storable(stored):
            if len(self.skipped) < _MOST_SKIPS_NAMED:
                self.skipped.append(ascii(header.path)[1:-1][: limits.PATH_BYTES])
        else:
            target = self._folder / stored
            target.parent.mkdir(parents=True, exist_ok=True)
            if header.kind == "file":
                self._file = target.open("xb")
            else:
                target.mkdir()
            self.entries.append(
                Received(
                    source=header.path,
                    kind=header.kind,
                    stored_path=str(stored),
                    mode=header.mode,
                    size_bytes=header.size,
                )
            )

    def _place(self, header: Header) -> PurePosixPath:
        """Where an entry is stored. It must be something that its rule asked for."""
        path = PurePosixPath(header.path)
        pattern = self._patterns[header.rule] if header.rule < len(self._patterns) else ()
        parts = [self._fold(part) for part in path.parts[: len(pattern)]]
        same = [part == wanted for part, wanted in zip(parts, pattern, strict=False)]
        fits = map(any, zip(same, map(fnmatchcase, parts, pattern), strict=True))
        is_plain = str(path) == header.path and ".." not in path.parts and "\0" not in header.path
        if not (pattern and is_plain and len(same) == len(pattern) and same[0] and all(fits)):
            raise ValueError(f"{header.path!a} was not asked for")
        first_that_varies = [*same[:-1], False].index(False)
        return PurePosixPath(str(header.rule), *path.parts[first_that_varies:])


def _is_storable(path: PurePosixPath) -> bool:
    try:
        name = str(path).encode()
    except UnicodeEncodeError:
        return False
    too_long = len(name) > limits.PATH_BYTES or max(map(len, name.split(b"/"))) > 255
    return not too_long and len(path.parts) <= limits.TREE_DEPTH
