"""From a disk that nobody vouches for to a plain qcow2. qemu-img reads it in a sandbox."""

import json
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from appliance import limits
from appliance.errors import AleError, RefusedError
from appliance.host import programs, sandbox
from appliance.host.account import Account
from appliance.host.programs import ProgramError
from appliance.host.sparse import copy_keeping_holes
from appliance.host.threads import in_thread

_FORMATS = ("qcow2", "raw", "vmdk", "vhdx")
_WHOLE_VMDKS = ("monolithicSparse", "streamOptimized")
_FLATTEN = "make it one file first, with `qemu-img convert -O qcow2`, if you trust it"
_EFI_PARTITION = uuid.UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b").bytes_le
_EFI_IN_MBR, _BOOTABLE = 0xEF, b"\x55\xaa"


@dataclass(frozen=True)
class Converted:
    size_mb: int
    firmware: Literal["bios", "uefi"]
    """As its partitions suggest."""


async def within_reach(account: Account, file: Path, work: Path) -> Path:
    """The file itself if the machines' account can read it, else a copy in `work`."""
    if not file.is_file():
        raise AleError(f"{file} is not a file")
    try:
        await programs.run(account, "test", "-r", file := file.resolve())
        return file
    except ProgramError:
        copy = work / f"given-{uuid.uuid4().hex[:8]}"
        with copy.open("wb") as out:
            await in_thread(copy_keeping_holes, file, out.fileno())
        return account.share(copy)


async def convert(account: Account, disk: Path, target: Path, least_mb: int) -> Converted:
    """`target` is in a folder of our own. It is made at least `least_mb` large."""
    work = target.parent
    source, head = await within_reach(account, disk, work), work / "head"

    async def qemu_img(*arguments: str | Path) -> str:
        said, program = bytearray(), programs.find("qemu-img")
        view = sandbox.words([program, source], [target, head])
        await programs.run(account, "bwrap", *view, program, *arguments, on_output=said.extend)
        return said.decode(errors="replace")

    for file in (target, head):
        file.touch(0o600)
        account.give(file)
    try:
        facts = json.loads(await qemu_img("info", "--output=json", source))
        _require_whole(disk, facts)
        await qemu_img("convert", "-f", facts["format"], "-O", "qcow2", source, target)
    except ProgramError as error:
        if re.search("No such file|backing|differencing", error.output, re.IGNORECASE):
            raise RefusedError(f"{disk} refers to other files of this host; {_FLATTEN}") from None
        raise AleError(f"{disk} cannot be read as a disk: {error.output}") from None
    size_mb = max(-(-facts["virtual-size"] // limits.MIB), least_mb)
    await qemu_img("resize", "-f", "qcow2", target, f"{size_mb}M")
    await qemu_img("dd", "-f", "qcow2", "bs=64k", "count=1", f"if={target}", f"of={head}")
    return Converted(size_mb, _firmware(disk, head.read_bytes()))


def _require_whole(disk: Path, facts: dict[str, Any]) -> None:
    own = facts.get("format-specific", {}).get("data", {})
    if facts["format"] not in _FORMATS:
        raise RefusedError(f"{disk} is a {facts['format']} disk, not one of {', '.join(_FORMATS)}")
    if facts.get("encrypted"):
        raise RefusedError(f"{disk} is encrypted; decrypt it first, with `qemu-img convert`")
    is_split = facts["format"] == "vmdk" and own.get("create-type") not in _WHOLE_VMDKS
    if "backing-filename" in facts or "data-file" in own or is_split:
        raise RefusedError(f"{disk} refers to other files of this host; {_FLATTEN}")


def _firmware(disk: Path, head: bytes) -> Literal["bios", "uefi"]:
    if head[510:512] != _BOOTABLE:
        raise RefusedError(f"{disk} has no partition table or boot sector, so nothing can boot it")
    return "uefi" if _EFI_PARTITION in head or _EFI_IN_MBR in head[450:510:16] else "bios"


def require_disc(iso: Path) -> None:
    with iso.open("rb") as file:
        file.seek(0x8001)
        if file.read(5) not in (b"CD001", b"BEA01"):
            raise AleError(f"{iso} is not an ISO file")
