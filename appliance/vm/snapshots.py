"""Stored snapshots. They live outside the episodes, so pruning one breaks no signature."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from appliance import digests, limits
from appliance.documents import Record, read_record, write_json
from appliance.errors import AleError, HostError, RefusedError
from appliance.host.state import State
from appliance.host.store import disk_usage
from appliance.host.threads import in_thread
from appliance.imaging.image import Image
from appliance.vm.daemon import qemu_identity
from appliance.vm.definition import Shape
from appliance.vm.machine import Machine
from guest_agent import wire

DISK = "scratch.qcow2"
MEMORY = "memory"
_RECORD = "snapshot.json"
_PIN = "pinned"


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


class SnapshotRecord(Record):
    format: Literal[1] = 1
    episode_id: str
    created_at: datetime
    image: str
    files: dict[str, str]
    memory: SavedMemory | None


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
        return {self.record.image, *filter(None, for_memory)}

    @property
    def size_bytes(self) -> int:
        return disk_usage(self.folder)

    @property
    def is_pinned(self) -> bool:
        return (self.folder / _PIN).exists()

    def pin(self, pinned: bool = True) -> None:
        if pinned:
            (self.folder / _PIN).touch()
        else:
            (self.folder / _PIN).unlink(missing_ok=True)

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
        self,
        machine: Machine,
        episode_id: str,
        image: Image,
        boot: Image,
        bundle: Image | None,
        *,
        with_memory: bool,
    ) -> AsyncIterator[Snapshot]:
        """Snapshot a machine, which then runs on. Nothing prunes the snapshot while it is held."""
        with self._state.workspace.directory() as draft:
            await machine.snapshot(draft / DISK, draft / MEMORY if with_memory else None)
            memory = SavedMemory(
                shape=machine.hardware.shape,
                boot_image=boot.key,
                bundle=bundle.key if bundle else None,
                qemu=qemu_identity(),
                protocol=wire.VERSION,
            )
            record = SnapshotRecord(
                episode_id=episode_id,
                created_at=datetime.now(UTC),
                image=image.key,
                files={f.name: await in_thread(digests.of_file, f) for f in draft.iterdir()},
                memory=memory if with_memory else None,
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
        kept, found = list(self), {}
        for reference in references:
            name = Path(reference).resolve().name.lower()
            matches = [
                snapshot
                for snapshot in kept
                if f"{name}-".startswith(f"{snapshot.record.episode_id}-")  # its regrades too
                or snapshot.folder.name.startswith(digests.hex_of(name))
            ]
            if len(matches) != 1:
                raise AleError(f"{reference} does not name one snapshot; see `ale snapshot list`")
            found[matches[0].digest] = matches[0]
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
