"""The board for imported images: a PC, with the firmware and the devices that they expect."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from appliance.imaging.image import Computer
from appliance.vm.definition import Hardware, add, add_disk

_PCI = Path("/sys/bus/pci/devices")
_VIDEO_KIB = "32768"


@dataclass(frozen=True, kw_only=True)
class Pc(Hardware):
    computer: Computer
    layers: tuple[Path, ...]
    """From the top."""
    bundle: Path | None = None
    """A second disk. On Linux it holds a harness's programs, or the installer."""
    discs: tuple[Path, ...] = ()
    firmware: Path | None = None
    variables: Path | None = None
    tpm: Path | None = None
    """The socket of the machine's own swtpm."""
    resolver: Path | None = None
    """The sandbox's /etc/resolv.conf, if the machine has a network card."""
    gpus: tuple[str, ...] = ()
    may_power_off: bool = False

    @property
    def scratch_device(self) -> str:
        return "vda" if self.computer.bus == "virtio" else "sda"

    @property
    def readable(self) -> tuple[Path, ...]:
        files = filter(None, (self.bundle, self.firmware))
        return *self.layers, *self.discs, *files, *((Path("/sys"),) if self.gpus else ())

    @property
    def writable(self) -> tuple[Path, ...]:
        return *super().writable, *filter(None, (self.variables, self.tpm))

    @property
    def host_devices(self) -> tuple[Path, ...]:
        groups = [vfio_device(address) for address in self.gpus]
        return *super().host_devices, *groups, *((Path("/dev/vfio/vfio"),) if groups else ())

    def describe(self, domain: Element, devices: Element) -> list[str]:
        self._describe_board(domain)
        add(
            add_disk(devices, self.scratch_device, "scratch", self.scratch, self.layers),
            "boot",
            order="1",
        )
        if self.bundle:
            add_disk(devices, "vdb", "bundle", self.bundle)
        for number, file in enumerate(self.discs):
            disc = add_disk(devices, f"sd{'bcdef'[number]}", "disc", file)
            if not number:
                add(disc, "boot", order="2")
        self._describe_desk(devices)
        self._describe_extras(devices)
        # libvirt allows no two machines the same UUID, and every fork of an image must have its.
        return ["-uuid", self.computer.uuid]

    def _describe_board(self, domain: Element) -> None:
        system, features = add(domain, "os"), add(domain, "features")
        add(system, "type", "hvm", arch="x86_64", machine="q35")
        add(features, "acpi")
        add(features, "apic")
        if self.firmware:
            add(system, "loader", str(self.firmware), readonly="yes", secure="yes", type="pflash")
            add(system, "nvram", str(self.variables))
            add(features, "smm", state="on")
        add(domain, "genid")  # a new one in each fork, at which a system draws new random numbers
        clock = add(domain, "clock", offset="utc")
        if self.computer.os == "windows" and self.shape.accelerator == "kvm":
            hints = add(features, "hyperv")
            add(hints, "relaxed", state="on")
            add(hints, "vapic", state="on")
            add(hints, "spinlocks", state="on", retries="8191")
            add(clock, "timer", name="hypervclock", present="yes")
        # Windows for desktops uses at most two sockets.
        (cpu,) = domain.iterfind("cpu")
        add(cpu, "topology", sockets="1", cores=str(self.shape.cpus), threads="1")
        add(domain, "on_poweroff", "destroy" if self.may_power_off else "restart")
        sleep = add(domain, "pm")
        add(sleep, "suspend-to-mem", enabled="no")
        add(sleep, "suspend-to-disk", enabled="no")

    def _describe_desk(self, devices: Element) -> None:
        """Any system can drive these with no driver of ours. The board has a PS/2 keyboard."""
        width, height = self.shape.display or (1024, 768)
        video = add(add(devices, "video"), "model", type="vga", vram=_VIDEO_KIB)
        add(video, "resolution", x=str(width), y=str(height))
        add(devices, "controller", type="usb", model="qemu-xhci")
        add(devices, "input", type="tablet", bus="usb")

    def _describe_extras(self, devices: Element) -> None:
        if self.tpm:
            backend = add(add(devices, "tpm", model="tpm-crb"), "backend", type="external")
            add(backend, "source", type="unix", mode="connect", path=str(self.tpm))
        if self.resolver:
            card = add(devices, "interface", type="user")
            add(card, "mac", address=self.computer.mac)
            add(card, "model", type="e1000e")
            add(card, "rom", enabled="no")
        for address in self.gpus:
            # The operator has bound it to vfio-pci: an unprivileged libvirt could not.
            gpu = add(devices, "hostdev", mode="subsystem", type="pci", managed="no")
            add(gpu, "driver", name="vfio")
            parts = (f"0x{part}" for part in address.replace(".", ":").split(":"))
            names = ("domain", "bus", "slot", "function")
            add(add(gpu, "source"), "address", **dict(zip(names, parts, strict=True)))


def vfio_device(address: str) -> Path:
    return Path("/dev/vfio", (_PCI / address / "iommu_group").resolve().name)
