"""A stored image."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from appliance import digests
from appliance.documents import Record, read_record
from appliance.errors import AleError
from appliance.host.store import changed_since
from appliance.taskspec.model import Healthcheck
from appliance.taskspec.systems import LINUX, SYSTEMS, Os, System

RECORD = "image.json"
DISK = "root.erofs"
BASE_DISK = "base.erofs"
KERNEL = "vmlinuz"
INITRAMFS = "initramfs"
FOR_DISPLAY = "-display"
"""Ends the names of the kernel and initramfs that can drive a display."""
RUNTIME = "runtime.tar"
"""The guest agent's Python, for imported Linux images."""
BUNDLE_ARCHIVE = "bundle.tar"
"""What a bundle for Windows has in the place of a disk."""
FIRMWARE, VARIABLES, TPM = "firmware", "variables", "tpm"


class Python(Record):
    """The interpreter that graders get."""

    program: str
    site_packages: str


class Config(Record):
    """What the Dockerfile said about running things, and what is installed."""

    env: dict[str, str] = {}
    workdir: str | None = None
    user: str | None = None
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    healthcheck: Healthcheck = Healthcheck(())
    python: Python | None = None
    display: tuple[int, int] | None = None
    desktop: tuple[str, ...] | None = None
    """If it has one, what starts it. An imported image starts its own."""


class Computer(Record):
    """The machine that an imported image expects."""

    os: Os
    firmware: Literal["bios", "uefi"]
    bus: Literal["virtio", "sata"]
    disk_mb: int
    uuid: str
    mac: str
    has_tpm: bool = False
    has_card: bool = False
    licences: tuple[str, ...] = ()


class ImageRecord(Record):
    format: Literal[1] = 1
    name: str
    created_at: datetime
    source_digest: str
    origin: Literal["built", "pulled", "loaded", "imported", "layered"] = "built"
    """One that was pulled or loaded is only a base: it is in buildah's storage, and has no disk.

    One that is layered is an imported one after a task's build script.
    """
    bases: dict[str, str]
    stand_ins: list[str] = []
    files: dict[str, str]
    digest: str
    config: Config
    computer: Computer | None = None


@dataclass(frozen=True)
class Image:
    folder: Path
    record: ImageRecord

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, read_record(folder / RECORD, ImageRecord))

    @property
    def size_bytes(self) -> int:
        """Without the disks of its base, which it shares."""
        shared = {self.folder / BASE_DISK, *(self.layers[1:] if self.record.bases else ())}
        own = (file for file in self.folder.iterdir() if file not in shared)
        return sum(file.stat().st_blocks * 512 for file in own)

    @property
    def disk(self) -> Path:
        return self.folder / DISK

    @property
    def base_disk(self) -> Path | None:
        return self.folder / BASE_DISK if BASE_DISK in self.record.files else None

    @property
    def layers(self) -> tuple[Path, ...]:
        """An imported image's disks, from the top."""
        names = (name for name in self.record.files if name.startswith("layer-"))
        return tuple(self.folder / name for name in sorted(names, reverse=True))

    @property
    def system(self) -> System:
        return SYSTEMS[self.record.computer.os] if self.record.computer else LINUX

    @property
    def key(self) -> str:
        """The digest of what it was built from. `record.digest` is that of what came out."""
        return self.folder.name


def layer_name(number: int) -> str:
    return f"layer-{number:03}.qcow2"


def is_sound(folder: Path) -> bool:
    """Only a file that has been written to since it was stored is read again."""
    try:
        files = Image.at(folder).record.files
        suspects = changed_since(folder / RECORD, files)
        return all(digests.of_file(folder / name) == files[name] for name in suspects)
    except (AleError, OSError):
        return False
