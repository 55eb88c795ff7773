"""A stored image."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from appliance.documents import Record, read_record
from appliance.host.store import disk_usage

RECORD = "image.json"
DISK = "root.erofs"
KERNEL = "vmlinuz"
INITRAMFS = "initramfs"
FOR_DISPLAY = "-display"
"""Ends the names of the kernel and initramfs that can drive a display."""


class Python(Record):
    """The interpreter that graders get."""

    program: str
    site_packages: str


class Config(Record):
    """What the Dockerfile said about running things, and what is installed."""

    env: dict[str, str] = {}
    workdir: str | None = None
    user: str | None = None
    python: Python | None = None
    display: tuple[int, int] | None = None


class ImageRecord(Record):
    format: Literal[1] = 1
    name: str
    created_at: datetime
    source_digest: str
    bases: dict[str, str]
    files: dict[str, str]
    digest: str
    config: Config


@dataclass(frozen=True)
class Image:
    folder: Path
    record: ImageRecord

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, read_record(folder / RECORD, ImageRecord))

    @property
    def size_bytes(self) -> int:
        return disk_usage(self.folder)

    @property
    def key(self) -> str:
        """The digest of what it was built from. `record.digest` is that of what came out."""
        return self.folder.name
