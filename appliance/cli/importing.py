"""`ale image import`, `edit` and `windows`."""

import re
from collections.abc import Awaitable, Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

from typer import Argument, Option

from appliance.cli import options
from appliance.cli.images import print_images
from appliance.cli.output import say
from appliance.errors import AleError

if TYPE_CHECKING:
    from appliance.imaging.image import Image


class Os(StrEnum):
    linux = "linux"
    windows = "windows"


class Firmware(StrEnum):
    bios = "bios"
    uefi = "uefi"


Cpus = Annotated[int, Option(min=1, max=64, help="Of its machine now, and of its first template.")]
MemoryMb = Annotated[int, Option(min=256, help="Likewise.")]
Resolution = Annotated[str, Option(metavar="WxH", help="What its monitor offers.")]
Licences = Annotated[
    list[str] | None,
    Option("--licence", "--license", help="One that its software needs. Repeatable."),
]
Card = Annotated[bool, Option("--card", help="Give it a network card that reaches only forwards.")]
Mac = Annotated[str | None, Option(help="Pin that card's address. Implies --card.")]
Uuid = Annotated[UUID | None, Option(help="Pin the machine's UUID.")]
Python = Annotated[Path | None, Option(metavar="ZIP", help="Python for Windows, as a zip file.")]
Drivers = Annotated[Path | None, Option(metavar="ISO", help="virtio-win's disc, for Windows.")]


def import_disk(
    disk: Annotated[Path, Argument(help="A bootable qcow2, raw, VMDK or VHDX file.")],
    os: Annotated[Os, Option("--os", case_sensitive=False)],
    name: Annotated[
        str | None, Option(help="What tasks call it. By default, as the file is.")
    ] = None,
    firmware: Annotated[
        Firmware | None, Option(case_sensitive=False, help="By default, as its partitions suggest.")
    ] = None,
    tpm: Annotated[bool | None, Option(help="By default, for Windows.")] = None,
    desktop: Annotated[bool, Option("--desktop", help="Linux starts one by itself.")] = False,
    installer: Annotated[
        bool, Option("--installer", help="Boot it on SATA, to install the guest agent over VNC.")
    ] = False,
    disk_gb: Annotated[int, Option(min=0, max=1024, help="Enlarge its disk to this.")] = 0,
    resolution: Resolution = "1280x800",
    licence: Licences = None,
    card: Card = False,
    mac: Mac = None,
    uuid: Uuid = None,
    python: Python = None,
    drivers: Drivers = None,
    cpus: Cpus = 1,
    memory_mb: MemoryMb = 4096,
    socket: options.Socket = None,
    policy: options.Policy = "default",
    as_json: options.Json = False,
) -> None:
    """Make a bootable disk of your own into an image, with the guest agent installed."""
    from appliance.importing import making

    wish = making.Wish(
        name=_name(name or disk.stem),
        os=os.value,
        display=_display(resolution),
        has_desktop=desktop,
        firmware=firmware.value if firmware else None,
        has_tpm=os is Os.windows if tpm is None else tpm,
        has_card=card or bool(mac),
        licences=_licences(licence),
        uuid=str(uuid) if uuid else None,
        mac=_mac(mac),
        disk_mb=1024 * disk_gb,
        python=python,
        drivers=drivers,
    )
    work = partial(making.import_disk, disk=disk, wish=wish, by_hand=installer)
    _make(work, (cpus, memory_mb), socket, policy, None, as_json)


def windows(
    iso: Annotated[Path, Option(help="Your own installation media of Windows 10 or 11, en-US.")],
    drivers: Annotated[Path, Option(metavar="ISO", help="virtio-win's disc.")],
    python: Python = None,
    name: Annotated[str, Option(help="What tasks call it.")] = "windows",
    edition: Annotated[str, Option(help='Its number on the media, or "Windows 11 Pro".')] = "1",
    product_key: Annotated[
        Path | None, Option(metavar="FILE", help="A file that holds one, if the media needs it.")
    ] = None,
    disk_gb: Annotated[int, Option(min=20, max=1024)] = 80,
    resolution: Resolution = "1280x800",
    licence: Licences = None,
    card: Card = False,
    mac: Mac = None,
    uuid: Uuid = None,
    cpus: Cpus = 2,
    memory_mb: MemoryMb = 4096,
    socket: options.Socket = None,
    policy: options.Policy = "default",
    as_json: options.Json = False,
) -> None:
    """Install Windows unattended, with no network, and make it an image."""
    from appliance.documents import read_text
    from appliance.importing import making

    wish = making.Wish(
        name=_name(name),
        os="windows",
        display=_display(resolution),
        has_desktop=True,
        has_tpm=True,
        has_card=card or bool(mac),
        licences=_licences(licence),
        uuid=str(uuid) if uuid else None,
        mac=_mac(mac),
        disk_mb=1024 * disk_gb,
        python=python,
        drivers=drivers,
    )
    key = read_text(product_key).strip().upper() if product_key else None
    work = partial(
        making.install_windows, iso=iso, wish=wish, edition=edition.strip(), product_key=key
    )
    _make(work, (cpus, memory_mb), socket, policy, None, as_json)


def edit(
    name: Annotated[str, Argument(help="An imported image.")],
    disc: Annotated[
        list[Path] | None, Option(metavar="ISO", help="Put it in a drive. Up to five.")
    ] = None,
    licence: Licences = None,
    card: Card = False,
    cpus: Cpus = 1,
    memory_mb: MemoryMb = 4096,
    socket: options.Socket = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    as_json: options.Json = False,
) -> None:
    """Boot a writable copy, with VNC and a network. Shutting it down saves a layer."""
    from appliance.importing import making

    if len(disc or ()) > 5:
        raise AleError("a machine has room for five discs")
    work = partial(
        making.edit, name=name, discs=disc or [], licences=_licences(licence), adds_card=card
    )
    _make(work, (cpus, memory_mb), socket, policy, allow_host, as_json)


def _make(
    work: Callable[..., Awaitable["Image"]],
    size: tuple[int, int],
    socket: Path | None,
    policy: str,
    lab_hosts: list[str] | None,
    as_json: bool,
) -> None:
    from appliance.cli.engine import with_engine
    from appliance.importing.making import Operator
    from appliance.runs.importing import make_image

    operator = Operator(partial(say, err=True), socket)
    make = partial(make_image, size=size, operator=operator, make=partial(work, operator=operator))
    print_images([with_engine(policy, lab_hosts, make)], as_json)


def _name(written: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", written.strip().lower())
    if not re.fullmatch(r"(?!ale-)\w.{0,79}", name):
        raise AleError(f"{written!r} cannot name an image; give --name, which must not start ale-")
    return name


def _display(written: str) -> tuple[int, int]:
    from appliance.taskspec.fields import resolution

    try:
        return resolution(written)
    except ValueError as error:
        raise AleError(f"--resolution {error}") from None


def _licences(written: list[str] | None) -> tuple[str, ...]:
    return tuple(sorted({each.strip().lower() for each in written or ()}))


def _mac(written: str | None) -> str | None:
    """As Linux, Windows or a licence file writes it."""
    if written is None:
        return None
    digits = re.sub(r"[:.\s-]", "", written)
    if not re.fullmatch(r"[\da-fA-F]{12}", digits) or int(digits[:2], 16) & 1:
        raise AleError(f"--mac {written} is not the address of one card, as 52:54:00:12:34:56 is")
    return bytes.fromhex(digits).hex(":")
