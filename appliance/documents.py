"""Text, TOML and JSON files: read with errors that name the line, written atomically."""

import difflib
import json
import os
import re
import tempfile
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from appliance import limits
from appliance.errors import Finding, InvalidFileError

Model = TypeVar("Model", bound=BaseModel)
Key = Sequence[str | int]

_HEADER = re.compile(r"\s*\[\[?([^\]]+)\]\]?\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"""\s*((?:"[^"]*"|'[^']*'|[\w.\- ])+)=""")
_KEY_PART = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|[\w-]+""")


class Table(BaseModel):
    """A table that a user writes: no unknown keys, no guessing at types."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )


class Record(BaseModel):
    """Something that the appliance stores and reads back."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """Read UTF-8 text, without a byte-order mark and with Unix line ends."""
    try:
        if not path.is_file():
            problem = "there is no such file"
        elif path.stat().st_size > limit:
            problem = f"the file is larger than the limit of {limit // limits.MIB} MiB"
        else:
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidFileError([Finding(path, line, "not UTF-8 text; save it as UTF-8")]) from None
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise InvalidFileError([Finding(path, 1, problem)])


class Document(ABC):
    """A parsed file that can say on which line a key is."""

    def __init__(self, path: Path, data: dict[str, Any]) -> None:
        self.path = path
        self.data = data

    @abstractmethod
    def keys_by_line(self) -> Iterator[tuple[tuple[str, ...], int]]: ...

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise InvalidFileError(
                self.finding(detail["loc"], explain(detail, model)) for detail in error.errors()
            ) from None

    def finding(self, key: Key, message: str) -> Finding:
        """A finding on the line of `key`, or of the nearest table or key that holds it."""
        names = tuple(part for part in key if isinstance(part, str))
        lines = (self._lines.get(names[:length]) for length in range(len(names), 0, -1))
        named = f"{'.'.join(names)}: {message}" if names else message
        return Finding(self.path, next(filter(None, lines), 1), named)

    @cached_property
    def _lines(self) -> dict[tuple[str, ...], int]:
        lines: dict[tuple[str, ...], int] = {}
        for key, line in self.keys_by_line():
            for length in range(1, len(key) + 1):
                lines.setdefault(key[:length], line)
        return lines


class Toml(Document):
    def __init__(self, path: Path) -> None:
        self._text = read_text(path)
        try:
            super().__init__(path, tomllib.loads(self._text))
        except (ValueError, RecursionError) as error:
            at = re.search(r"at line (\d+)", str(error))
            line = int(at[1]) if at else len(self._text.splitlines())
            raise InvalidFileError([Finding(path, line, f"not valid TOML: {error}")]) from None

    def keys_by_line(self) -> Iterator[tuple[tuple[str, ...], int]]:
        table: tuple[str, ...] = ()
        for number, line in enumerate(self._text.split("\n"), 1):
            if header := _HEADER.match(line):
                table = tuple(_KEY_PART.findall(header[1]))
                yield table, number
            elif assignment := _ASSIGNMENT.match(line):
                yield (*table, *_KEY_PART.findall(assignment[1])), number


def explain(detail: ErrorDetails, model: type[BaseModel]) -> str:
    match detail["type"]:
        case "extra_forbidden":
            schema = model.model_json_schema()
            tables = [schema, *schema.get("$defs", {}).values()]
            known = {key for table in tables for key in table.get("properties", ())}
            key = str(detail["loc"][-1])
            if key in known:
                return "unknown key here; it belongs in another table"
            close = difflib.get_close_matches(key.lower(), known, n=1)
            return f"unknown key; did you mean {close[0]}?" if close else "unknown key"
        case "missing":
            return "this key is required"
        case "value_error":
            return detail["msg"].removeprefix("Value error, ")
    return f"{detail['msg'][0].lower()}{detail['msg'][1:]}, not {detail['input']!r:.80}"


def read_record(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(read_text(path, limits.RECORD_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        message = f"damaged, or written by a newer release ({problem})"
        raise InvalidFileError([Finding(path, 1, message)]) from None


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `object_pairs_hook`: readers disagree on which of two equal keys counts."""
    if len(document := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return document


def to_json(value: object) -> bytes:
    """The one way JSON is stored: UTF-8, sorted keys, indented."""
    plain = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    text = json.dumps(plain, sort_keys=True, indent=2, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode(errors="replace")


def write_json(path: Path, value: object) -> None:
    write_atomically(path, to_json(value))


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        try:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
