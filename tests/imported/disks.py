"""A Debian disk with cloud-init that boots under BIOS and UEFI, made here from packages."""

import asyncio
import struct
import subprocess
from pathlib import Path

from appliance.host import programs
from appliance.imaging.buildah import Buildah, tag
from appliance.imaging.library import Library
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree
from tests.rig import quietly

SECTOR, MIB = 512, 1 << 20
TABLE = """label: gpt
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
start=2MiB, size=8MiB, type=uefi
start=10MiB, size=2030MiB, type=linux
"""
EXPORT = """
container=$(buildah from --quiet --pull-never "$0")
trap 'buildah rm "$container" >/dev/null' EXIT
root=$(buildah mount "$container")
ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
echo debian >"$root/etc/hostname"
: >"$root/etc/machine-id"
rm -f "$root/run/.containerenv"
truncate --size 2G disk.raw
mke2fs -q -t ext4 -L root -E offset=10485760 -d "$root" disk.raw 2030M
cp "$root/boot/core.img" "$root/boot/esp.img" "$root/usr/lib/grub/i386-pc/boot.img" .
"""


def debian(state):
    """A raw disk, which is kept in the state directory."""

    async def make(image, draft):
        with state.workspace.directory() as work:
            await Buildah(state).unshare("sh", "-ec", EXPORT, tag(image.key), out=work)
            _make_bootable(work)
            (work / "disk.raw").rename(draft / "disk.raw")

    async def obtain():
        source = ImageSource(Tree.scan(Path(__file__).with_name("debian")))
        async with (
            Library(state).for_task("tests/debian", source, quietly) as image,
            state.store("disks").obtain(image.key, lambda draft: make(image, draft)) as folder,
        ):
            return folder / "disk.raw"

    return asyncio.run(obtain())


def _make_bootable(work):
    sfdisk = [programs.find("sfdisk"), "--quiet", work / "disk.raw"]
    subprocess.run(sfdisk, input=TABLE, text=True, check=True)
    boot, core = (bytearray((work / name).read_bytes()) for name in ("boot.img", "core.img"))
    # Each is told the sector of what it loads next, as grub-install does.
    struct.pack_into("<Q", boot, 0x5C, MIB // SECTOR)
    struct.pack_into("<Q", core, 0x1F4, MIB // SECTOR + 1)
    with (work / "disk.raw").open("r+b") as disk:
        for at, data in ((0, boot[:440]), (MIB, core), (2 * MIB, (work / "esp.img").read_bytes())):
            disk.seek(at)
            disk.write(data)
