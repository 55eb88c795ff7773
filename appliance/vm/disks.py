"""A machine's disks: a read-only image, and a scratch disk that takes all its writes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from appliance.host import programs
from appliance.host.state import State
from appliance.imaging.image import DISK, Image
from appliance.vm import payload

SCRATCH = "scratch.qcow2"

# No backup superblocks or reserved tables: an empty disk is then a small file, whatever its size.
_FEATURES = "sparse_super2,^resize_inode"
_OPTIONS = "num_backup_sb=0,packed_meta_blocks=1,lazy_itable_init=1,lazy_journal_init=1"


@dataclass(frozen=True)
class Disks:
    image: Path
    scratch: Path
    """The machine writes to a copy of this one."""
    bundle: Path | None = None
    """A harness's programs."""
    base: Path | None = None
    """What the image is laid over, if it holds only what it adds."""

    @classmethod
    def of(cls, image: Image, scratch: Path, bundle: Image | None = None) -> Self:
        programs = bundle.disk if bundle and DISK in bundle.record.files else None
        return cls(image.disk, scratch, programs, image.base_disk)

    @property
    def layers(self) -> list[str]:
        """The image's disks by their serial numbers, from the top."""
        return ["image", "base"] if self.base else ["image"]


@asynccontextmanager
async def blank(state: State, size_mb: int, image: Image | None = None) -> AsyncIterator[Path]:
    """An empty scratch disk: a file system for a built image, a layer for an imported one."""
    is_imported = image and image.record.computer
    async with (blank_layer if is_imported else _blank_file_system)(state, size_mb) as disk:
        yield disk


@asynccontextmanager
async def blank_layer(state: State, size_mb: int) -> AsyncIterator[Path]:
    make = partial(_make_layer, state, size_mb)
    async with state.store("disks").obtain(f"layer-{size_mb}", make) as folder:
        yield folder / SCRATCH


@asynccontextmanager
async def _blank_file_system(state: State, size_mb: int) -> AsyncIterator[Path]:
    make = partial(_format, state, size_mb)
    async with state.store("disks").obtain(f"ext4-{size_mb}", make) as folder:
        yield folder / SCRATCH


@asynccontextmanager
async def placeholders(state: State) -> AsyncIterator[Disks]:
    """What a template boots with. A fork finds real disks behind the same devices."""
    with state.workspace.directory() as work:
        payload.blank(work / "image")
        run = partial(programs.run, state.account, cwd=state.account.give(work))
        await run("qemu-img", "create", "-f", "qcow2", SCRATCH, str(payload.DRIVE_BYTES))
        yield Disks(work / "image", work / SCRATCH)


async def _format(state: State, size_mb: int, draft: Path) -> None:
    with state.workspace.directory() as work:
        run = partial(programs.run, state.account, cwd=state.account.give(work))
        layout = ("-t", "ext4", "-b", "4096", "-m", "0", "-O", _FEATURES, "-E", _OPTIONS)
        await run("mke2fs", "-q", *layout, "raw", f"{size_mb}M")
        await run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "raw", SCRATCH)
        (work / SCRATCH).rename(draft / SCRATCH)


async def _make_layer(state: State, size_mb: int, draft: Path) -> None:
    with state.workspace.directory() as work:
        create = ("qemu-img", "create", "-f", "qcow2", SCRATCH, f"{size_mb}M")
        await programs.run(state.account, *create, cwd=state.account.give(work))
        (work / SCRATCH).rename(draft / SCRATCH)
