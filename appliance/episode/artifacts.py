"""The files that a task declares to be the agent's work: out of one machine, into another."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from appliance import limits
from appliance.documents import Record, write_json
from appliance.episode.episode import Episode
from appliance.vm.archive import Received
from appliance.vm.machine import Machine
from appliance.vm.payload import Payload

FOLDER = "artifacts"
_INDEX = "snapshot.json"


class Index(Record):
    schema_version: Literal[1] = 1
    entries: list[Received]
    skipped: list[str]
    """Links, special files, and names that cannot be stored."""
    incomplete: str | None


@dataclass(frozen=True)
class Artifacts:
    folder: Path
    restored: list[Received]

    def add_to(self, payload: Payload) -> None:
        """Put them back where they were, owned by root, in place of what the image has there."""
        entries = {entry.source: entry for entry in self.restored}
        for source, entry in sorted(entries.items()):
            if str(PurePosixPath(source).parent) not in entries:
                payload.replace(source)
            if entry.kind == "directory":
                payload.add_directory(source, entry.mode)
            else:
                payload.add_copy(source, self.folder / entry.stored_path, entry.mode)


class Collector:
    """Gathers a step's artifacts into `folder`, a machine at a time."""

    def __init__(self, episode: Episode, workdir: str, folder: Path) -> None:
        self.incomplete: str | None = None
        self._folder = folder
        self._rules = [
            replace(rule, source=posixpath.join(workdir, rule.source))
            for rule in episode.step.artifacts
        ]
        self._room = episode.engine.policy.rules.output.artifacts_mb * limits.MIB
        self._entries: dict[int, list[Received]] = {}
        self._skipped: list[str] = []
        folder.mkdir(parents=True, exist_ok=True)

    def wants(self, service: str) -> bool:
        return any(rule.service == service for rule in self._rules)

    async def collect(self, service: str, machine: Machine) -> None:
        """Raises GuestError, and keeps nothing of this machine, if the guest fails on the way."""
        numbers = [n for n, rule in enumerate(self._rules) if rule.service == service]
        with TemporaryDirectory(dir=self._folder.parent, prefix=".") as arriving:
            got = await machine.fetch([self._rules[n] for n in numbers], Path(arriving), self._room)
            for folder in Path(arriving).iterdir():
                folder.rename(self._folder / str(numbers[int(folder.name)]))
        for entry in got.entries:
            position, _, below = entry.stored_path.partition("/")
            number = numbers[int(position)]
            self._entries.setdefault(number, []).append(_stored_at(entry, f"{number}/{below}"))
            self._room -= entry.size_bytes
        self._skipped += got.skipped
        if got.limit_reached:
            self.incomplete = f"collection stopped at the limit: there was {got.limit_reached}"

    def finish(self) -> Artifacts:
        numbers = sorted(self._entries)
        for number in numbers:
            if destination := self._rules[number].destination:
                self._move(number, destination)
        entries = [entry for number in numbers for entry in self._entries[number]]
        index = Index(entries=entries, skipped=self._skipped, incomplete=self.incomplete)
        write_json(self._folder / _INDEX, index)
        restored = [e for n in numbers if self._rules[n].is_restored for e in self._entries[n]]
        return Artifacts(self._folder, restored)

    def _move(self, number: int, destination: str) -> None:
        """Where that place is taken, it stays under its number."""
        entries, target = self._entries[number], self._folder / destination
        top, first = entries[0].stored_path, destination.partition("/")[0]
        is_one = all(f"{entry.stored_path}/".startswith(f"{top}/") for entry in entries)
        if is_one and not (first.isdecimal() or first == _INDEX or target.exists()):
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                (self._folder / top).rename(target)
                self._entries[number] = [
                    _stored_at(entry, destination + entry.stored_path.removeprefix(top))
                    for entry in entries
                ]
                (self._folder / str(number)).rmdir()


def _stored_at(entry: Received, path: str) -> Received:
    return entry.model_copy(update={"stored_path": path})
