"""The board for built images: no firmware to wait for, no PCI, and the appliance's own kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from appliance.vm.definition import Hardware, add, add_disk


@dataclass(frozen=True, kw_only=True)
class Microvm(Hardware):
    counter_khz: int
    kernel: Path
    initramfs: Path
    image: Path
    base: Path
    payload: Path
    bundle: Path

    @property
    def scratch_device(self) -> str:
        return "vdb"

    @property
    def readable(self) -> tuple[Path, ...]:
        return self.kernel, self.initramfs, self.image, self.base, self.payload, self.bundle

    def describe(self, domain: Element, devices: Element) -> list[str]:
        system = add(domain, "os")
        add(system, "type", "hvm", arch="x86_64", machine="microvm")
        add(system, "kernel", str(self.kernel))
        add(system, "initrd", str(self.initramfs))
        add(system, "cmdline", " ".join(self._kernel_arguments()))
        add(add(domain, "features"), "acpi")
        add(domain, "on_poweroff", "restart")  # QEMU's end is then never a guest's doing
        roles = ("image", "scratch", "payload", "bundle", "base")
        for letter, role in zip("abcde", roles, strict=True):
            disk = add_disk(devices, f"vd{letter}", role, getattr(self, role))
            add(disk, "address", type="virtio-mmio")
        add(add(devices, "controller", type="virtio-serial"), "address", type="virtio-mmio")
        add(devices, "controller", type="usb", model="none")
        return list(self._screen_arguments())

    def _kernel_arguments(self) -> Iterator[str]:
        yield from ("console=ttyS0", "quiet", "panic=0", "no_timer_check")
        if self.shape.display:
            yield "vt.global_cursor_default=0"
        if self.shape.accelerator == "tcg":
            # An emulated guest reads the host's counter. On a busy host it would fail to time it.
            yield from (f"tsc_early_khz={self.counter_khz}", "tsc=reliable")
            # QEMU translates a program anew at each address, so a randomised one starts 4x slower.
            yield "norandmaps"

    def _screen_arguments(self) -> Iterator[str]:
        if size := self.shape.display:
            # These devices' drivers know only virtio 1.
            yield from ("-global", "virtio-mmio.force-legacy=false")
            yield from ("-device", f"virtio-gpu-device,xres={size[0]},yres={size[1]}")
        if self.shape.has_input:
            yield from ("-device", "virtio-keyboard-device", "-device", "virtio-tablet-device")
