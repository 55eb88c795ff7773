"""Disks that are taken and refused, and definitions of machines that cannot be started here."""

import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest

from appliance.episode import equipment
from appliance.errors import AleError, RefusedError
from appliance.host.state import State
from appliance.imaging.image import Computer
from appliance.importing import conversion
from appliance.taskspec.model import Environment
from appliance.vm.definition import Shape, domain_xml
from appliance.vm.pc import Pc
from tests.rig import scratch_state

SCHEMA = "/usr/share/libvirt/schemas/domain.rng"
BOOT_SECTOR = bytes(510) + b"\x55\xaa"


@pytest.fixture
def work():
    """Where the machines' account can read, so that a refusal is not for want of a right."""
    with State(scratch_state()).workspace.directory() as folder:
        (folder / "raw").write_bytes(BOOT_SECTOR + b"mine" * (1 << 18))
        yield folder


def qemu_img(work, arguments):
    subprocess.run(["qemu-img", *arguments.split()], cwd=work, check=True, capture_output=True)


async def convert(work, name="disk"):
    account = State(scratch_state()).account
    return await conversion.convert(account, work / name, work / "layer", least_mb=16)


@pytest.mark.parametrize(
    "kind", ["qcow2 -c", "raw", "vmdk", "vmdk -o subformat=streamOptimized", "vhdx"]
)
async def test_each_format_is_converted_whole(work, kind):
    qemu_img(work, f"convert -O {kind} raw disk")
    assert await convert(work) == conversion.Converted(16, "bios")
    qemu_img(work, "compare raw layer")


@pytest.mark.parametrize(
    "making",
    [
        "create -f qcow2 -F raw -b {work}/raw disk",
        "create -f qcow2 -F raw -u -b /usr/lib/os-release disk 1M",
        "convert -O qcow2 -o data_file={work}/data raw disk",
        "convert -O vmdk -o subformat=monolithicFlat raw disk",
        "convert -O vmdk -o subformat=twoGbMaxExtentSparse raw disk",
    ],
)
async def test_a_disk_that_refers_to_other_files_is_refused(work, making):
    qemu_img(work, making.format(work=work))
    with pytest.raises(RefusedError, match="refers to other files"):
        await convert(work)
    assert (work / "layer").stat().st_size == 0


async def test_what_is_no_bootable_disk_is_refused(work):
    qemu_img(work, "convert -O vdi raw disk")
    (work / "letter").write_text("Dear lab," * 100)
    (work / "cut").write_bytes(b"QFI\xfb\0\0\0\3" + b"\xff" * 200)
    for name, why in (
        ("disk", "a vdi disk"),
        ("letter", "nothing can boot"),
        ("cut", "cannot be read"),
    ):
        with pytest.raises(AleError, match=why):
            await convert(work, name)


def windows_with_a_gpu(accelerator="kvm"):
    computer = Computer(
        os="windows",
        firmware="uefi",
        bus="sata",
        disk_mb=81920,
        uuid="0f3c9a52-7d41-4b6e-9c11-5a2e8d7b6c40",
        mac="52:54:00:12:34:56",
    )
    files = {
        name: Path("/var/lib", name)
        for name in ("scratch", "screen", "firmware", "variables", "tpm", "resolver")
    }
    return Pc(
        shape=Shape(accelerator=accelerator, cpus=4, memory_mb=8192, display=(1920, 1080)),
        memory="own",
        resumes=False,
        computer=computer,
        layers=(Path("/top"), Path("/bottom")),
        discs=(Path("/windows.iso"), Path("/seed.iso"), Path("/drivers.iso")),
        gpus=("0000:65:00.0", "0000:65:00.1"),
        **files,
    )


def is_valid(text):
    check = ["xmllint", "--noout", "--relaxng", SCHEMA, "-"]
    return subprocess.run(check, input=text.encode(), capture_output=True).returncode == 0


def test_the_definition_of_windows_with_a_gpu_fits_libvirts_schema():
    text = domain_xml("name", windows_with_a_gpu(), Path("/emulator"), Path("/run"), {})
    assert is_valid(text)
    assert not is_valid(text.replace('type="pci"', 'type="pcie"'))
    first, _ = fromstring(text).iterfind("devices/hostdev/source/address")
    assert first.attrib == {"domain": "0x0000", "bus": "0x65", "slot": "0x00", "function": "0x0"}


async def test_a_gpu_is_one_machines_at_a_time_and_of_the_type_that_was_asked_for(tmp_path):
    listed = (
        f'[[gpus]]\naddress = "0000:0{n}:00.0"\ntype = "{t}"'
        for n, t in enumerate(["L4", "H100", "L4"])
    )
    (tmp_path / "settings.toml").write_text("\n".join(listed))
    state, asked = State(scratch_state()), Environment("environment", gpus=1, gpu_types=("l4",))
    state.settings = State(tmp_path).settings
    async with equipment.gpus_for(asked, state) as one, equipment.gpus_for(asked, state) as other:
        assert (one, other) == (("0000:00:00.0",), ("0000:02:00.0",))
    with pytest.raises(RefusedError, match=r"environment\.gpus"):
        async with equipment.gpus_for(replace(asked, gpus=3), state):
            pass
