"""The files that a task declares to be the agent's work: out of one machine, into another."""

import posixpath
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from shutil import rmtree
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
    index: Index

    def add_to(self, payload: Payload) -> None:
        """Put them back where they were, owned by root, in place of what the image has there."""
        entries = {entry.source: entry for entry in self.index.entries}
        for source, entry in sorted(entries.items()):
            if str(PurePosixPath(source).parent) not in entries:
                payload.replace(source)
            if entry.kind == "directory":
                payload.add_directory(source, entry.mode)
            else:
                payload.add_copy(source, self.folder / entry.stored_path, entry.mode)


async def collect(episode: Episode, machine: Machine, workdir: str, folder: Path) -> Artifacts:
    """Raises GuestError, and leaves nothing in `folder`, if the guest fails on the way."""
    rules = [replace(a, source=posixpath.join(workdir, a.source)) for a in episode.task.artifacts]
    if not rules:
        return nothing(folder)
    most = episode.engine.policy.rules.output.artifacts_mb * limits.MIB
    try:
        got = await machine.fetch(rules, folder, most)
    except BaseException:
        rmtree(folder, ignore_errors=True)
        raise
    cut = got.limit_reached and f"collection stopped at the limit: there was {got.limit_reached}"
    return _indexed(folder, Index(entries=got.entries, skipped=got.skipped, incomplete=cut))


def nothing(folder: Path, because: str | None = None) -> Artifacts:
    return _indexed(folder, Index(entries=[], skipped=[], incomplete=because))


def _indexed(folder: Path, index: Index) -> Artifacts:
    folder.mkdir(exist_ok=True)
    write_json(folder / _INDEX, index)
    return Artifacts(folder, index)
