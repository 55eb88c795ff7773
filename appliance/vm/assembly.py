"""Lay out one machine's own files, and say what hardware they make."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance import shipped
from appliance.host.account import Account
from appliance.host.processor import processor
from appliance.imaging.image import (
    FIRMWARE,
    FOR_DISPLAY,
    INITRAMFS,
    KERNEL,
    TPM,
    VARIABLES,
    Computer,
    Image,
)
from appliance.taskspec.tree import Tree
from appliance.vm import payload as drive
from appliance.vm.definition import Hardware, Memory, Shape
from appliance.vm.disks import SCRATCH, Disks
from appliance.vm.microvm import Microvm
from appliance.vm.payload import Payload
from appliance.vm.pc import Pc


@dataclass(frozen=True)
class Workshop:
    """What an imported image's machine has while an operator makes or changes that image."""

    discs: tuple[Path, ...] = ()
    has_card: bool = False


@dataclass(frozen=True)
class Origin:
    """Where a machine's first instant comes from: a cold boot, unless there is saved state."""

    boot: Image
    """The appliance's kernel, or an imported image."""
    shape: Shape
    memory: Memory = "own"
    ram: Path | None = None
    state: Path | None = None
    gpus: tuple[str, ...] = ()
    workshop: Workshop | None = None


def guest_agent() -> Tree:
    """For a built image."""
    return Tree.scan(shipped.GUEST_AGENT, skip=["installer", "resident"])


class Assembly:
    def __init__(self, account: Account, folder: Path) -> None:
        self._account = account
        self._folder = folder

    def hardware(self, origin: Origin, disks: Disks, tpm: Path, has_svirt: bool) -> Hardware:
        """`tpm` is where that device would be found."""
        (screen := self._folder / "screen.ppm").touch(0o600)
        common = {
            "shape": origin.shape,
            "memory": origin.memory,
            "resumes": origin.state is not None,
            "scratch": self._copy(disks.scratch, SCRATCH),
            "screen": self._account.give(screen),
            "has_svirt": has_svirt,
        }
        if computer := origin.boot.record.computer:
            return self._pc(origin, computer, disks, tpm, common)
        return self._microvm(origin, disks, common)

    def _microvm(self, origin: Origin, disks: Disks, common: dict[str, Any]) -> Microvm:
        payload, absent = self._blank("payload.iso"), self._blank("absent")
        if not origin.state:
            seed = Payload()
            seed.add_tree("/guest_agent", guest_agent())
            drive.insert(seed, payload)
        kind = FOR_DISPLAY if origin.shape.display else ""
        return Microvm(
            **common,
            counter_khz=processor().counter_khz,
            kernel=origin.boot.folder / (KERNEL + kind),
            initramfs=origin.boot.folder / (INITRAMFS + kind),
            image=disks.image,
            payload=payload,
            bundle=disks.bundle or absent,
            base=disks.base or absent,
        )

    def _pc(
        self, origin: Origin, computer: Computer, disks: Disks, tpm: Path, common: dict[str, Any]
    ) -> Pc:
        image, workshop, resolver = origin.boot, origin.workshop or Workshop(), None
        is_uefi = computer.firmware == "uefi"
        if computer.has_tpm:
            self._copy(image.folder / TPM, TPM)
        if computer.has_card or workshop.has_card:
            (resolver := self._folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
            self._account.share(resolver)
        return Pc(
            **common,
            computer=computer,
            layers=image.layers,
            bundle=(disks.bundle or self._blank("absent")) if computer.os == "linux" else None,
            discs=workshop.discs,
            firmware=image.folder / FIRMWARE if is_uefi else None,
            variables=self._copy(image.folder / VARIABLES, VARIABLES) if is_uefi else None,
            tpm=tpm if computer.has_tpm else None,
            resolver=resolver,
            gpus=origin.gpus,
            may_power_off=origin.workshop is not None,
        )

    def _copy(self, source: Path, name: str) -> Path:
        return self._account.give(shutil.copyfile(source, self._folder / name))

    def _blank(self, name: str) -> Path:
        return self._account.share(drive.blank(self._folder / name))
