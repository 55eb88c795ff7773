"""A machine's libvirt definition, as a pure function of its hardware."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from appliance.documents import Record
from guest_agent import wire

Accelerator = Literal["kvm", "tcg"]
Memory = Literal["own", "template", "fork"]
"""Anonymous memory; a file that the machine writes; or a private, copy-on-write view of one."""

SCRATCH_DEVICE = "vdb"

_QEMU_NAMESPACE = "http://libvirt.org/schemas/domain/qemu/1.0"
_RAM_FILE = "/proc/self/fd/8"  # emulator.sh opens it outside the sandbox
# Emulated, these make every memory copy and page-table walk slower, not faster.
SLOW_WHEN_EMULATED = ("erms", "fsrm", "la57")


class Shape(Record):
    """What must be equal for a machine to resume from another's saved state."""

    accelerator: Accelerator
    cpus: int
    memory_mb: int
    display: tuple[int, int] | None = None


@dataclass(frozen=True)
class Hardware:
    shape: Shape
    memory: Memory
    resumes: bool
    counter_khz: int
    kernel: Path
    initramfs: Path
    image: Path
    base: Path
    scratch: Path
    payload: Path
    bundle: Path
    screen: Path
    """Where QEMU writes a screenshot."""
    has_svirt: bool = False

    @property
    def read_only_disks(self) -> tuple[Path, ...]:
        return self.image, self.base, self.payload, self.bundle


def domain_xml(
    name: str, hardware: Hardware, emulator: Path, sockets: Path, env: dict[str, str]
) -> str:
    shape = hardware.shape
    emulated = shape.accelerator == "tcg"
    domain = Element("domain", {"type": "qemu" if emulated else "kvm"})
    domain.set("xmlns:qemu", _QEMU_NAMESPACE)
    _add(domain, "name", name)
    _add(domain, "memory", str(shape.memory_mb), unit="MiB", dumpCore="off")
    _add(domain, "vcpu", str(shape.cpus))
    system = _add(domain, "os")
    _add(system, "type", "hvm", arch="x86_64", machine="microvm")
    _add(system, "kernel", str(hardware.kernel))
    _add(system, "initrd", str(hardware.initramfs))
    _add(system, "cmdline", " ".join(_kernel_arguments(hardware)))
    _add(_add(domain, "features"), "acpi")
    cpu = _add(domain, "cpu", mode="maximum" if emulated else "host-passthrough")
    for feature in SLOW_WHEN_EMULATED if emulated else ():
        _add(cpu, "feature", policy="disable", name=feature)
    _add(domain, "on_poweroff", "restart")  # QEMU's end is then never a guest's doing
    if hardware.has_svirt:
        _add(domain, "seclabel", type="dynamic", model="selinux", relabel="yes")
    _add_devices(_add(domain, "devices"), hardware, emulator, sockets / name)
    # With this, libvirt asks QEMU about each of 400 processor features at every start: 0.35 s.
    _add(_add(domain, "qemu:capabilities"), "qemu:del", capability="cpu-unavailable-features")
    extra = _add(domain, "qemu:commandline")
    for argument in _qemu_arguments(hardware):
        _add(extra, "qemu:arg", value=argument)
    for variable, value in env.items():
        _add(extra, "qemu:env", name=variable, value=value)
    indent(domain)
    return tostring(domain, encoding="unicode")


def snapshot_xml(overlay: Path) -> str:
    """Freeze the scratch disk; later writes go to `overlay`."""
    snapshot = Element("domainsnapshot")
    disk = _add(_add(snapshot, "disks"), "disk", name=SCRATCH_DEVICE, snapshot="external")
    _add(disk, "driver", type="qcow2")
    _add(disk, "source", file=str(overlay))
    return tostring(snapshot, encoding="unicode")


def _add_devices(devices: Element, hardware: Hardware, emulator: Path, socket: Path) -> None:
    _add(devices, "emulator", str(emulator))
    _add_disk(devices, "vda", "image", hardware.image)
    _add_disk(devices, SCRATCH_DEVICE, "scratch", hardware.scratch)
    _add_disk(devices, "vdc", "payload", hardware.payload)
    _add_disk(devices, "vdd", "bundle", hardware.bundle)
    _add_disk(devices, "vde", "base", hardware.base)
    _add(_add(devices, "controller", type="virtio-serial"), "address", type="virtio-mmio")
    channel = _add(devices, "channel", type="unix")
    _add(channel, "source", mode="bind", path=f"{socket}.channel")
    _add(channel, "target", type="virtio", name=wire.PORT)
    _add(_add(devices, "serial", type="unix"), "source", mode="bind", path=f"{socket}.console")
    _add(devices, "controller", type="usb", model="none")
    _add(devices, "memballoon", model="none")  # it would punch holes in a template's memory


def _add_disk(devices: Element, device: str, role: str, file: Path) -> None:
    writable = device == SCRATCH_DEVICE
    disk = _add(devices, "disk", type="file", device="disk")
    # The host syncs a snapshot once, when it stores it; a guest's own flushes protect nothing.
    driver = _add(disk, "driver", name="qemu", type="qcow2" if writable else "raw", cache="unsafe")
    # A fault of the host's disk stops the machine. Passed on, it would be the agent's zero.
    driver.attrib |= {"error_policy": "stop", "rerror_policy": "stop"}
    _add(disk, "source", file=str(file))
    _add(disk, "backingStore")  # never follow a backing file that a disk's header names
    _add(disk, "target", dev=device, bus="virtio")
    _add(disk, "serial", role)
    _add(disk, "address", type="virtio-mmio")
    if not writable:
        _add(disk, "readonly")


def _kernel_arguments(hardware: Hardware) -> Iterator[str]:
    yield from ("console=ttyS0", "quiet", "panic=0", "no_timer_check")
    if hardware.shape.display:
        yield "vt.global_cursor_default=0"
    if hardware.shape.accelerator == "tcg":
        # An emulated guest reads the host's counter. On a busy host it fails to time it, and hangs.
        yield from (f"tsc_early_khz={hardware.counter_khz}", "tsc=reliable")
        # QEMU translates a program anew at each address, so a randomised one starts 4x slower.
        yield "norandmaps"


def _qemu_arguments(hardware: Hardware) -> list[str]:
    backend = {
        "own": "memory-backend-ram",
        "template": f"memory-backend-file,mem-path={_RAM_FILE},share=on",
        "fork": f"memory-backend-file,mem-path={_RAM_FILE},share=off",
    }[hardware.memory]
    return [
        *("-object", f"{backend},id=ale.ram,size={hardware.shape.memory_mb}M"),
        *("-machine", "memory-backend=ale.ram"),
        *(_display_arguments(*hardware.shape.display) if hardware.shape.display else ()),
        *(("-incoming", "defer") if hardware.resumes else ()),
    ]


def _display_arguments(width: int, height: int) -> list[str]:
    modern = "virtio-mmio.force-legacy=false"  # the display's driver knows only virtio 1
    return ["-global", modern, "-device", f"virtio-gpu-device,xres={width},yres={height}"]


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child
