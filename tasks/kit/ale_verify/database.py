"""Asking a question of a database that the agent wrote."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from .errors import ConfigurationError, EvidenceError
from .files import StrPath, read_bytes
from .limits import MAX_BYTES, MAX_DATABASE_BYTES, QUERY_TIMEOUT_S, scaled

_INSTRUCTIONS_PER_LOOK_AT_CLOCK = 1000


def first_value(
    path: StrPath, query: str, parameters: Sequence[object] | Mapping[str, object]
) -> object:
    """Query a private copy: SQLite opens files beside a database, which could be anything."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "database")
        try:
            copy.write_bytes(read_bytes(path, MAX_DATABASE_BYTES))
            if os.path.lexists(log := f"{os.path.realpath(path)}-wal"):
                Path(f"{copy}-wal").write_bytes(read_bytes(log, MAX_DATABASE_BYTES))
            with closing(sqlite3.connect(copy)) as database:
                _restrict(database)
                row = database.execute(query, parameters).fetchone()
        except sqlite3.ProgrammingError as problem:
            raise ConfigurationError(f"bad query: {problem}") from None
        except (sqlite3.Error, OSError, UnicodeDecodeError, MemoryError) as problem:
            raise EvidenceError(f"{path}: {problem}") from None
    if row is None:
        raise EvidenceError("the query returned no rows")
    return row[0]


def _restrict(database: sqlite3.Connection) -> None:
    """A table may really be a view that never ends, or that builds enormous values."""
    deadline = time.monotonic() + scaled(QUERY_TIMEOUT_S)
    database.set_progress_handler(
        lambda: time.monotonic() > deadline, _INSTRUCTIONS_PER_LOOK_AT_CLOCK
    )
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES)
    database.execute("PRAGMA trusted_schema = OFF")
    database.execute("PRAGMA query_only = ON")
