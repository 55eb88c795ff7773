"""Stored snapshots. They live outside the episodes, so pruning one breaks no signature."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self

from appliance import digests, limits
from appliance.documents import Record, read_record, write_json
from appliance.errors import AleError, HostError, RefusedError
from appliance.host.state import State
from appliance.host.store import disk_usage
from appliance.host.threads import in_thread
from appliance.imaging.image import Image
from appliance.taskspec.model import MAIN
from appliance.vm.daemon import qemu_identity
from appliance.vm.definition import Shape
from appliance.vm.machine import Machine
from guest_agent import wire

DISK = "scratch.qcow2"
MEMORY = "memory"
_RECORD = "snapshot.json"
_PIN = "pinned"
_AWAITS_REGRADE = "awaits-regrade"


class SavedMemory(Record):
    """What saved memory needs in order to run again."""

    shape: Shape
    boot_image: str
    bundle: str | None = None
    qemu: str
    protocol: int

    @property
    def fits_this_host(self) -> bool:
        return (self.qemu, self.protocol) == (qemu_identity(), wire.VERSION)


class SavedMachine(Record):
    image: str
    memory: SavedMemory | None


class SnapshotRecord(Record):
    format: Literal[1] = 1
    episode_id: str
    created_at: datetime
    image: str
    files: dict[str, str]
    memory: SavedMemory | None
    sidecars: dict[str, SavedMachine] = {}


class Subject(NamedTuple):
    machine: Machine
    image: Image
    bundle: Image | None


class Part(NamedTuple):
    """What is kept of one machine."""

    disk: Path
    memory: SavedMemory | None = None
    memory_file: Path | None = None


def _files(folder: Path, service: str) -> tuple[Path, Path]:
    prefix = "" if service == MAIN else f"{service}."
    return folder / f"{prefix}{DISK}", folder / f"{prefix}{MEMORY}"


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    record: SnapshotRecord

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, read_record(folder / _RECORD, SnapshotRecord))

    @property
    def digest(self) -> str:
        return digests.PREFIX + self.folder.name

    @property
    def images(self) -> set[str]:
        """The keys of the images that it cannot run without."""
        memory = self.record.memory
        for_memory = (memory.boot_image, memory.bundle) if memory else ()
        sidecars = (each.image for each in self.record.sidecars.values())
        return {self.record.image, *sidecars, *filter(None, for_memory)}

    def part(self, service: str = MAIN) -> Part:
        disk, memory_file = _files(self.folder, service)
        saved = self.record if service == MAIN else self.record.sidecars[service]
        return Part(disk, saved.memory, memory_file)

    @property
    def size_bytes(self) -> int:
        return disk_usage(self.folder)

    @property
    def is_pinned(self) -> bool:
        return (self.folder / _PIN).exists() or (self.folder / _AWAITS_REGRADE).exists()

    def pin(self, pinned: bool = True) -> None:
        self._mark(_PIN, pinned)
        self.await_regrade(False)

    def await_regrade(self, is_awaited: bool) -> None:
        """A pin that lasts until the snapshot has a score."""
        self._mark(_AWAITS_REGRADE, is_awaited)

    def _mark(self, name: str, is_set: bool) -> None:
        if is_set:
            (self.folder / name).touch()
        else:
            (self.folder / name).unlink(missing_ok=True)

    def require_intact(self) -> None:
        for name, digest in {_RECORD: self.digest, **self.record.files}.items():
            if not (self.folder / name).is_file() or digests.of_file(self.folder / name) != digest:
                raise HostError(f"{self.folder / name} has changed since the snapshot was taken")


class Snapshots:
    def __init__(self, state: State) -> None:
        self._state = state
        self.store = state.store("snapshots")

    def __iter__(self) -> Iterator[Snapshot]:
        return iter(self.store.read_all(Snapshot.at))

    @asynccontextmanager
    async def take(
        self, subjects: Mapping[str, Subject], episode_id: str, *, with_memory: bool
    ) -> AsyncIterator[Snapshot]:
        """Snapshot machines, which then run on. Nothing prunes the snapshot while it is held."""
        with self._state.workspace.directory() as draft:
            saved = {}
            for service, (machine, image, bundle) in subjects.items():
                disk, memory_file = _files(draft, service)
                await machine.snapshot(disk, memory_file if with_memory else None)
                memory = SavedMemory(
                    shape=machine.hardware.shape,
                    boot_image=machine.boot.key,
                    bundle=bundle.key if bundle else None,
                    qemu=qemu_identity(),
                    protocol=wire.VERSION,
                )
                saved[service] = SavedMachine(
                    image=image.key, memory=memory if with_memory else None
                )
            main = saved.pop(MAIN)
            record = SnapshotRecord(
                episode_id=episode_id,
                created_at=datetime.now(UTC),
                image=main.image,
                files={f.name: await in_thread(digests.of_file, f) for f in draft.iterdir()},
                memory=main.memory,
                sidecars=saved,
            )
            write_json(draft / _RECORD, record)
            key = digests.hex_of(digests.of_file(draft / _RECORD))
            await in_thread(self.store.publish, draft, key)
            yield Snapshot(self.store.root / key, record)  # the draft's lock moved with it

    @contextmanager
    def lease(self, digest: str) -> Iterator[Snapshot]:
        with self.store.lease(digests.hex_of(digest)) as folder:
            if not folder:
                raise RefusedError(
                    f"snapshot {digests.short(digest)} is not on this host: it was pruned to fit "
                    "the quota, or taken elsewhere; `ale snapshot pin` keeps one"
                )
            yield Snapshot.at(folder)

    def find(self, references: list[str]) -> list[Snapshot]:
        """Each reference is an episode's folder or id, or the start of a snapshot's id."""
        kept = list(self)
        found: dict[str, Snapshot] = {}
        for reference in references:
            name = Path(reference).resolve().name.lower()
            matches = [
                snapshot
                for snapshot in kept
                if f"{name}-".startswith(f"{snapshot.record.episode_id}-")  # its regrades too
                or snapshot.folder.name.startswith(digests.hex_of(name))
            ]
            if len({snapshot.record.episode_id for snapshot in matches}) != 1:
                raise AleError(f"{reference} does not name one snapshot; see `ale snapshot list`")
            found |= {snapshot.digest: snapshot for snapshot in matches}
        return list(found.values())

    def over_quota(self) -> list[Snapshot]:
        """Those that must go for the rest to fit: the oldest that are neither pinned nor in use."""
        excess = sum(self.store.read_all(disk_usage)) - self._quota_bytes
        surplus = []
        for snapshot in sorted(self if excess > 0 else (), key=lambda s: s.record.created_at):
            if excess > 0 and not (
                snapshot.is_pinned or self.store.is_leased(snapshot.folder.name)
            ):
                surplus.append(snapshot)
                excess -= snapshot.size_bytes
        return surplus

    def enforce_quota(self) -> None:
        for snapshot in self.over_quota():
            self.store.remove(snapshot.folder.name)

    @property
    def _quota_bytes(self) -> int:
        return self._state.settings.snapshot_quota_mb * limits.MIB
