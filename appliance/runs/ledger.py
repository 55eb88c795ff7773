"""`ledger.db`: an index of a folder of runs, for speed. The episodes' own folders are the truth."""

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from appliance.errors import AleError
from appliance.records import envelope
from appliance.records.summary import Summary, read_summary
from appliance.runs.manifest import read_manifest

FILE = "ledger.db"

_VERSION = 2
_SCHEMA = f"""
DROP TABLE IF EXISTS runs;
DROP TABLE IF EXISTS episodes;
CREATE TABLE runs (name PRIMARY KEY, changed, planned, signed, unsigned);
CREATE TABLE episodes ({", ".join(Summary._fields)}, UNIQUE (run, id));
PRAGMA user_version = {_VERSION};
"""
_INSERT = f"INSERT OR REPLACE INTO episodes VALUES ({', '.join('?' * len(Summary._fields))})"


class RunEntry(NamedTuple):
    name: str
    changed: int
    planned: int
    signed: int
    unsigned: int


class Ledger:
    """Use it from one thread at a time."""

    def __init__(self, runs_dir: Path) -> None:
        self._folder = runs_dir
        self.is_stored = False
        try:
            self._db, self.is_stored = _open(runs_dir / FILE), True
        except sqlite3.Error:  # the folder is missing or read-only, or the index is damaged
            with suppress(OSError):
                (runs_dir / FILE).unlink()
            self._db = _open(":memory:")

    def close(self) -> None:
        self._db.close()

    def runs(self) -> list[RunEntry]:
        return list(map(RunEntry._make, self._db.execute("SELECT * FROM runs")))

    def episodes(self, run: str) -> list[Summary]:
        return list(
            map(Summary._make, self._db.execute("SELECT * FROM episodes WHERE run = ?", [run]))
        )

    def refresh(self, only: Collection[str] | None = None) -> None:
        """Read those runs whose folders have changed, or that had unsigned episodes."""
        known = {entry.name: entry for entry in self.runs()}
        for run in _folders(self._folder):
            before = known.pop(run.name, None)
            if only is not None and run.name not in only:
                continue
            with suppress(FileNotFoundError):  # it has just been removed
                changed = run.stat().st_mtime_ns
                if not before or before.changed != changed or before.unsigned:
                    self._index(Path(run), changed, before)
        for name in known:
            with self._db:
                self._db.execute("DELETE FROM runs WHERE name = ?", [name])
                self._db.execute("DELETE FROM episodes WHERE run = ?", [name])

    def _index(self, run: Path, changed: int, before: RunEntry | None) -> None:
        indexed = {
            id for (id,) in self._db.execute("SELECT id FROM episodes WHERE run = ?", [run.name])
        }
        present = {entry.name for entry in _folders(run)}
        found = {
            name: os.access(f"{run}/{name}/{envelope.FILE}", os.F_OK)
            and read_summary(f"{run}/{name}")
            for name in present - indexed
        }
        rows = [record._replace(run=run.name, id=name) for name, record in found.items() if record]
        planned, unsigned = 0, len(found) - len(rows)
        with suppress(AleError):
            planned = described.planned if (described := read_manifest(run)) else 0
        entry = RunEntry(run.name, changed, planned, len(present) - unsigned, unsigned)
        if rows or entry != before:
            with self._db:
                self._db.executemany(_INSERT, rows)
                gone = [(run.name, name) for name in indexed - present]
                self._db.executemany("DELETE FROM episodes WHERE run = ? AND id = ?", gone)
                self._db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", entry)


def _open(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=60, check_same_thread=False)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    if db.execute("PRAGMA user_version").fetchone() != (_VERSION,):
        db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
    db.execute("DELETE FROM runs WHERE 0")  # fails now, if it cannot be written
    db.commit()
    return db


def _folders(path: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(path) as entries:
        return [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    return []


def index(runs_dir: Path, run: str) -> None:
    with suppress(sqlite3.Error), closing(Ledger(runs_dir)) as ledger:
        ledger.refresh([run])
