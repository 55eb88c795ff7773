"""The task's side of the guest: its own root, processes and devices, as in a container.

The guest agent stays outside. Even the task's root user has no way to its process, its files,
the channel or a disk.
"""

import os
import signal
import stat
from pathlib import Path

from guest_agent import kernel, wire
from guest_agent.kernel import BIND, MOVE, NOATIME, NODEV, NOEXEC, NOSUID, RDONLY, REMOUNT

HOSTNAME = "ale"

# Docker's default set, less MKNOD: chown, dac_override, fowner, fsetid, kill, setgid, setuid,
# setpcap, net_bind_service, net_raw, sys_chroot, audit_write, setfcap.
_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 29, 31}
_DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "tty": (5, 0)}
_DEVICES |= {"random": (1, 8), "urandom": (1, 9)}
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"}
_DEVICE_LINKS |= {"stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_HOSTS = f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n"


class TaskRoot:
    def __init__(self) -> None:
        """Make the namespaces. Every process that the guest agent starts is born in them."""
        kernel.bound_capabilities(_CAPABILITIES)
        kernel.unshare(kernel.CLONE_NEWPID | kernel.CLONE_NEWNS)
        done, doing = os.pipe()
        if not (init := os.fork()):
            _be_init(doing)
        os.close(doing)
        os.read(done, 1)
        os.close(done)
        self._inside = os.open(f"/proc/{init}/ns/mnt", os.O_RDONLY)
        self._outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self.disks = {
            serial.read_text(): f"/dev/{serial.parent.name}"
            for serial in Path("/sys/block").glob("*/serial")
        }
        self.is_mounted = False

    def enter(self) -> None:
        kernel.enter_mounts(self._inside)

    def mount(self) -> None:
        """Lay the writable scratch disk over the image, and make the two the root."""
        self.enter()
        try:
            kernel.mount(self.disks["image"], "/image", "erofs", RDONLY)
            kernel.mount(self.disks["scratch"], "/scratch", "ext4", NOATIME, "noinit_itable")
            if is_new := not Path("/scratch/upper").exists():
                Path("/scratch/upper").mkdir()
                Path("/scratch/work").mkdir()
            layers = "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"
            kernel.mount(
                "overlay", "/task", "overlay", NODEV | NOATIME, f"{layers},redirect_dir=on"
            )
            for part in ("dev", "proc", "sys"):
                kernel.mount(f"/parts/{part}", f"/task/{part}", flags=MOVE)
            os.chdir("/task")
            kernel.mount(".", "/", flags=MOVE)
            if is_new:
                self.enter()
                _name_the_machine()
        finally:
            kernel.enter_mounts(self._outside)
        self.is_mounted = True


def _name_the_machine() -> None:
    hosts = Path("/etc/hosts")
    hosts.parent.mkdir(exist_ok=True)
    hosts.unlink(missing_ok=True)
    hosts.write_text(_HOSTS)


def _be_init(ready: int) -> None:
    """The first process of the task's PID namespace: it keeps it open and reaps orphans."""
    kernel.unshare(kernel.CLONE_NEWNS)
    _mount_kernel_views()
    _mount_devices()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.close(ready)
    while True:
        signal.pause()


def _mount_kernel_views() -> None:
    inert = NOSUID | NODEV | NOEXEC
    kernel.mount("sysfs", "/parts/sys", "sysfs", inert | RDONLY)
    kernel.mount("proc", "/parts/proc", "proc", inert)
    for control in ("sys", "sysrq-trigger", "irq", "fs"):
        path = f"/parts/proc/{control}"
        kernel.mount(path, path, flags=BIND)
        kernel.mount(path, path, flags=BIND | REMOUNT | inert | RDONLY)


def _mount_devices() -> None:
    dev = Path("/parts/dev")
    kernel.mount("tmpfs", str(dev), "tmpfs", NOSUID, "mode=755,size=1m")
    screen = {"fb0": (29, 0)} if Path("/dev/fb0").exists() else {}
    for name, numbers in (_DEVICES | screen).items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    for name, target in _DEVICE_LINKS.items():
        (dev / name).symlink_to(target)
    kernel.mount("devpts", f"{dev}/pts", "devpts", NOSUID | NOEXEC, "ptmxmode=666,mode=620,gid=5")
    kernel.mount("tmpfs", f"{dev}/shm", "tmpfs", NOSUID | NODEV, "mode=1777")
    tools = f"/parts{wire.SSH_TOOLS}"
    kernel.mount("/ssh", tools, flags=BIND)
    kernel.mount("/ssh", tools, flags=BIND | REMOUNT | NOSUID | NODEV | RDONLY)
