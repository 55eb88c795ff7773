"""A machine's libvirt definition, as a pure function of its hardware."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from appliance.documents import Record
from guest_agent import wire

Accelerator = Literal["kvm", "tcg"]
Memory = Literal["own", "template", "fork"]
"""Anonymous memory; a file that the machine writes; or a private, copy-on-write view of one."""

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
    has_input: bool = False


@dataclass(frozen=True, kw_only=True)
class Hardware(ABC):
    """What every machine has. A subclass adds a board, and what it boots from."""

    shape: Shape
    memory: Memory
    resumes: bool
    scratch: Path
    screen: Path
    """Where QEMU writes a screenshot."""
    has_svirt: bool = False

    @property
    @abstractmethod
    def scratch_device(self) -> str: ...

    @property
    @abstractmethod
    def readable(self) -> tuple[Path, ...]: ...

    @property
    def writable(self) -> tuple[Path, ...]:
        return self.scratch, self.screen

    @property
    def host_devices(self) -> tuple[Path, ...]:
        return (Path("/dev/kvm"),) if self.shape.accelerator == "kvm" else ()

    @abstractmethod
    def describe(self, domain: Element, devices: Element) -> list[str]:
        """Add the board to a definition. Returns the arguments for QEMU that libvirt lacks."""


def domain_xml(
    name: str, hardware: Hardware, emulator: Path, sockets: Path, env: dict[str, str]
) -> str:
    shape = hardware.shape
    emulated = shape.accelerator == "tcg"
    domain = Element("domain", {"type": "qemu" if emulated else "kvm"})
    domain.set("xmlns:qemu", _QEMU_NAMESPACE)
    add(domain, "name", name)
    add(domain, "memory", str(shape.memory_mb), unit="MiB", dumpCore="off")
    add(domain, "vcpu", str(shape.cpus))
    cpu = add(domain, "cpu", mode="maximum" if emulated else "host-passthrough")
    for feature in SLOW_WHEN_EMULATED if emulated else ():
        add(cpu, "feature", policy="disable", name=feature)
    if hardware.has_svirt:
        add(domain, "seclabel", type="dynamic", model="selinux", relabel="yes")
    add(devices := Element("devices"), "emulator", str(emulator))
    own_arguments = hardware.describe(domain, devices)
    _add_sockets(devices, sockets / name)
    add(devices, "memballoon", model="none")  # it would punch holes in a template's memory
    domain.append(devices)
    # With this, libvirt asks QEMU about each of 400 processor features at every start: 0.35 s.
    add(add(domain, "qemu:capabilities"), "qemu:del", capability="cpu-unavailable-features")
    extra = add(domain, "qemu:commandline")
    for argument in (*_qemu_arguments(hardware), *own_arguments):
        add(extra, "qemu:arg", value=argument)
    for variable, value in env.items():
        add(extra, "qemu:env", name=variable, value=value)
    indent(domain)
    return tostring(domain, encoding="unicode")


def snapshot_xml(hardware: Hardware, overlay: Path) -> str:
    """Freeze the scratch disk; later writes go to `overlay`."""
    snapshot = Element("domainsnapshot")
    disk = add(add(snapshot, "disks"), "disk", name=hardware.scratch_device, snapshot="external")
    add(disk, "driver", type="qcow2")
    add(disk, "source", file=str(overlay))
    return tostring(snapshot, encoding="unicode")


def add_disk(
    devices: Element, device: str, role: str, file: Path, below: tuple[Path, ...] = ()
) -> Element:
    """Only `scratch` is writable. `below` are the layers that it lies on, from the top."""
    writable = role == "scratch"
    disk = add(devices, "disk", type="file", device="cdrom" if role == "disc" else "disk")
    # The host syncs a snapshot once, when it stores it; a guest's own flushes protect nothing.
    driver = add(disk, "driver", name="qemu", type="qcow2" if writable else "raw", cache="unsafe")
    # A fault of the host's disk stops the machine. Passed on, it would be the agent's zero.
    driver.attrib |= {"error_policy": "stop", "rerror_policy": "stop"}
    add(disk, "source", file=str(file))
    above = disk
    for layer in below:
        above = add(above, "backingStore", type="file")
        add(above, "format", type="qcow2")
        add(above, "source", file=str(layer))
    add(above, "backingStore")  # never follow a backing file that a disk's header names
    add(disk, "target", dev=device, bus="virtio" if device.startswith("vd") else "sata")
    add(disk, "serial", role)
    if not writable:
        add(disk, "readonly")
    return disk


def add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child


def _add_sockets(devices: Element, socket: Path) -> None:
    channel = add(devices, "channel", type="unix")
    add(channel, "source", mode="bind", path=f"{socket}.channel")
    add(channel, "target", type="virtio", name=wire.PORT)
    add(add(devices, "serial", type="unix"), "source", mode="bind", path=f"{socket}.console")


def _qemu_arguments(hardware: Hardware) -> list[str]:
    backend = {
        "own": "memory-backend-ram",
        "template": f"memory-backend-file,mem-path={_RAM_FILE},share=on",
        "fork": f"memory-backend-file,mem-path={_RAM_FILE},share=off",
    }[hardware.memory]
    return [
        *("-object", f"{backend},id=ale.ram,size={hardware.shape.memory_mb}M"),
        *("-machine", "memory-backend=ale.ram"),
        # It listens nowhere. The controller hands it each connection.
        *(("-vnc", "none,share=ignore") if hardware.shape.display else ()),
        *(("-incoming", "defer") if hardware.resumes else ()),
    ]
