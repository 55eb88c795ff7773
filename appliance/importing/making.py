"""`ale image import`, `windows` and `edit`."""

import asyncio
import re
import secrets
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from appliance import digests
from appliance.errors import AleError, GuestError, HostError
from appliance.host.threads import in_thread
from appliance.imaging.image import (
    FIRMWARE,
    RUNTIME,
    TPM,
    VARIABLES,
    Computer,
    Config,
    Image,
    ImageRecord,
    layer_name,
)
from appliance.imaging.library import Library
from appliance.importing import answers, conversion, outside, survey
from appliance.importing.installer import require_windows_python, write_installer
from appliance.importing.workshop import Means, Sitting, switched_on
from appliance.network import card
from appliance.taskspec.model import Network
from appliance.taskspec.systems import Os
from appliance.vm import disks, keys, loader
from appliance.vm.assembly import Workshop
from appliance.vm.desk import send_keys
from appliance.vm.launcher import attached, await_guest_agent

_OVMF = Path("/usr/share/OVMF")
_UEFI = {FIRMWARE: _OVMF / "OVMF_CODE_4M.secboot.fd", VARIABLES: _OVMF / "OVMF_VARS_4M.fd"}
_WEB_PORTS = {80, 443}
_BOOT_PROMPT_SEC = 60

_BY_HAND = {
    "linux": "as root, run: mount -L cidata /mnt && sh /mnt/install.sh",
    "windows": "open the disc named cidata, and run install.bat as administrator",
}


@dataclass(frozen=True)
class Wish:
    """What the operator says of the image to be."""

    name: str
    os: Os
    display: tuple[int, int]
    has_desktop: bool
    firmware: Literal["bios", "uefi"] | None = None
    has_tpm: bool = False
    has_card: bool = False
    licences: tuple[str, ...] = ()
    uuid: str | None = None
    mac: str | None = None
    disk_mb: int = 0
    python: Path | None = None
    """For Windows."""
    drivers: Path | None = None


@dataclass(frozen=True)
class Operator:
    """How the work is shown."""

    say: Callable[[str], None]
    socket: Path | None = None
    """For VNC."""

    def point_to(self, socket: Path) -> None:
        self.say(f"the screen is at {socket}; open it with `vncviewer {socket}`")


@dataclass(frozen=True)
class _Installation:
    bus: Literal["virtio", "sata"]
    is_awaited: bool
    """Whether it takes as long as it takes, since a person or Windows Setup is at work."""
    media: Sequence[Path] = ()
    files: Mapping[str, str] = field(default_factory=dict)


async def import_disk(
    means: Means, disk: Path, wish: Wish, operator: Operator, *, by_hand: bool
) -> Image:
    """Unless it is done `by_hand`, the disk's own cloud-init installs the guest agent."""
    python = _python(means, wish)
    with means.state.workspace.directory() as work:
        operator.say(f"converting {disk}")
        found = await conversion.convert(
            means.state.account, disk, work / layer_name(0), wish.disk_mb
        )
        if by_hand:
            operator.say(f"on the machine's screen, {_BY_HAND[wish.os]}")
        how = _Installation("sata" if by_hand else "virtio", is_awaited=by_hand)
        return await _install(means, work, wish, found, how, python, operator)


async def install_windows(
    means: Means, iso: Path, wish: Wish, operator: Operator, edition: str, product_key: str | None
) -> Image:
    python = _python(means, wish)
    with means.state.workspace.directory() as work:
        media = await conversion.within_reach(means.state.account, iso, work)
        conversion.require_disc(iso)
        async with disks.blank_layer(means.state, wish.disk_mb) as empty:
            shutil.copyfile(empty, work / layer_name(0))
        files = {answers.FILE: answers.answer_file(edition, product_key)}
        how = _Installation("sata", is_awaited=True, media=[media], files=files)
        found = conversion.Converted(wish.disk_mb, "uefi")
        return await _install(means, work, wish, found, how, python, operator)


async def edit(
    means: Means,
    name: str,
    discs: Sequence[Path],
    licences: Sequence[str],
    operator: Operator,
    *,
    adds_card: bool,
) -> Image:
    """The layer is saved when the machine's own system shuts it down."""
    library, account = Library(means.state), means.state.account
    with (
        library.lease(library.imported(name).key) as image,
        means.state.workspace.directory() as work,
    ):
        computer = image.record.computer
        assert computer
        given = [await conversion.within_reach(account, disc, work) for disc in discs]
        async with (
            switched_on(means, image, Workshop(tuple(given), has_card=True)) as sitting,
            _online(sitting, operator),
            sitting.on_screen(operator.socket, operator.point_to),
        ):
            operator.say("shut the machine down from inside to save a layer; Ctrl-C discards it")
            await sitting.await_shutdown()
            needs = {
                "licences": tuple(sorted({*computer.licences, *licences})),
                "has_card": computer.has_card or adds_card,
            }
            below = {image.record.name: image.record.digest}
            return await _store(sitting, bases=below, computer=computer.model_copy(update=needs))


def _python(means: Means, wish: Wish) -> Path:
    if wish.os == "windows":
        return require_windows_python(wish.python)
    return means.hypervisor.boot.folder / RUNTIME


async def _install(
    means: Means,
    work: Path,
    wish: Wish,
    found: conversion.Converted,
    how: _Installation,
    python: Path,
    operator: Operator,
) -> Image:
    account, patience = means.state.account, means.hypervisor.patience
    image = _draft(means, work, wish, found, how.bus)
    seed = account.share(
        await in_thread(write_installer, work / "seed", wish.os, python, how.files)
    )
    drivers = [
        await conversion.within_reach(account, each, work) for each in filter(None, [wish.drivers])
    ]
    # A cloud image's kernel may have no driver for SATA, so there the seed is a virtio disk.
    as_disk = wish.os == "linux" and how.bus == "virtio"
    workshop = Workshop(() if as_disk else (*how.media, seed, *drivers))
    async with (
        switched_on(means, image, workshop, seed if as_disk else None) as sitting,
        sitting.on_screen(operator.socket, operator.point_to),
    ):
        operator.say("waiting for the guest agent to be installed")
        await _await_installation(sitting, how)
        async with attached(sitting.powered, sitting.origin, patience) as machine:
            await machine.wake()
            config = await survey.finish(machine, image.record.config, wish.has_desktop)
            operator.say("shutting down")
            await sitting.shut_down(machine)
        return await _store(sitting, config=config)


async def _await_installation(sitting: Sitting, how: _Installation) -> None:
    if not how.is_awaited:
        patience = sitting.means.hypervisor.patience
        try:
            await await_guest_agent(sitting.powered, sitting.origin, patience, sitting.console)
        except GuestError as error:
            advice = "If it lacks cloud-init or virtio drivers, import it with --installer."
            raise AleError(f"{error}\n{advice}") from None
        return
    pressing = asyncio.create_task(_press_any_key(sitting, _BOOT_PROMPT_SEC if how.media else 0))
    try:
        await loader.load(*sitting.powered.port)
    finally:
        pressing.cancel()


async def _press_any_key(sitting: Sitting, seconds: int) -> None:
    """Windows' disc boots only if one is pressed. This one does nothing once Setup has begun."""
    with suppress(HostError):
        for _ in range(seconds):
            await send_keys(sitting.powered.domain, keys.chord("up"))
            await asyncio.sleep(1)


def _draft(
    means: Means,
    work: Path,
    wish: Wish,
    found: conversion.Converted,
    bus: Literal["virtio", "sata"],
) -> Image:
    """`work` holds its first layer."""
    computer = Computer(
        os=wish.os,
        firmware=wish.firmware or found.firmware,
        bus=bus,
        disk_mb=found.size_mb,
        uuid=wish.uuid or str(uuid.uuid4()),
        mac=wish.mac or f"52:54:00:{secrets.token_bytes(3).hex(':')}",
        has_tpm=wish.has_tpm,
        has_card=wish.has_card,
        licences=wish.licences,
    )
    names = [layer_name(0)]
    for name, file in _UEFI.items() if computer.firmware == "uefi" else ():
        if not file.is_file():
            raise HostError(f"UEFI needs {file}, of the package ovmf; run ./just setup")
        names.append(shutil.copyfile(file, work / name).name)
    if computer.has_tpm:
        (work / TPM).touch()
        names.append(TPM)
    for name in names:
        means.state.account.share(work / name)
    record = ImageRecord(
        name=wish.name,
        origin="imported",
        created_at=datetime.now(UTC),
        source_digest=digests.of_value(["imported", wish.name]),
        bases={},
        files=dict.fromkeys(names, ""),  # they are read once, when the image is stored
        digest="",
        config=Config(display=wish.display),
        computer=computer,
    )
    return Image(work, record)


async def _store(sitting: Sitting, **changes: object) -> Image:
    state = sitting.means.state
    with state.workspace.directory() as draft:
        key = digests.hex_of((await sitting.save(draft, **changes)).record.digest)
        await in_thread((store := Library(state).store).publish, draft, key)
    return Image.at(store.root / key)


@asynccontextmanager
async def _online(sitting: Sitting, operator: Operator) -> AsyncIterator[None]:
    """The public web, the lab's hosts, and every forward, such as a licence server's."""
    means, rules = sitting.means, sitting.means.policy.rules.network
    servers = [forward.to for forward in rules.forwards]
    named = (re.search(r":(\d+)$", host) for host in (*rules.lab_hosts, *servers))
    ports = _WEB_PORTS | {int(port[1]) for port in named if port}
    qemu = (await in_thread(sitting.powered.domain.process)).pid

    def log(line: bytes) -> None:
        operator.say(line.decode().strip())

    with outside.egress(means, Network(rules.setup), log, servers) as egress:
        async with card.connected(means.state.account, qemu, ports, egress):
            yield
