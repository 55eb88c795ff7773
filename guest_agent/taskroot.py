"""The task's side of the guest: its own root, processes and devices, as in a container.

The guest agent stays outside. Even the task's root user has no way to its process, its files,
the channel or a disk. Between the two is the grader's side, which sees the task's and is not seen.
"""

import os
import shutil
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from guest_agent import kernel, seccomp, wire
from guest_agent.kernel import BIND, MOVE, NOATIME, NODEV, NOEXEC, NOSUID, RDONLY, REMOUNT

# Docker's default set, less MKNOD: chown, dac_override, fowner, fsetid, kill, setgid, setuid,
# setpcap, net_bind_service, net_raw, sys_chroot, audit_write, setfcap.
_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 29, 31}
_DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "tty": (5, 0)}
_DEVICES |= {"random": (1, 8), "urandom": (1, 9)}
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"}
_DEVICE_LINKS |= {"stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_INERT = NOSUID | NODEV | NOEXEC
_GRADERS_PROC = "/grader/proc"
_TASKS_INIT = 2
"""As the grader's side numbers it."""


class TaskRoot:
    def __init__(self) -> None:
        """Make the namespaces, each with its first process."""
        kernel.bound_capabilities(_CAPABILITIES)
        kernel.hide_memory()
        kernel.unshare(kernel.CLONE_NEWPID | kernel.CLONE_NEWNS)
        _start_init(_prepare_graders_side)
        self._outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._inside = os.open(f"{_GRADERS_PROC}/{_TASKS_INIT}/ns/mnt", os.O_RDONLY)
        self._own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        self._pids = os.open(f"{_GRADERS_PROC}/{_TASKS_INIT}/ns/pid", os.O_RDONLY)
        self.disks = {
            serial.read_text(): f"/dev/{serial.parent.name}"
            for serial in Path("/sys/block").glob("*/serial")
        }
        self.layers: list[str] = []

    def place_next_job(self, *, is_tasks: bool) -> None:
        """The guest agent's own jobs are born where no process of the task's can signal them."""
        kernel.beget_in(self._pids if is_tasks else self._own_pids)

    def enter(self, *needed: int, privileged: bool = False) -> None:
        """For a job, which then has no more than the task's root: its paths may be traps."""
        kernel.enter_mounts(self._inside)
        kernel.close_all_but(wire.REPORT_FD, *needed)
        if not privileged:
            self.drop_privileges()

    def enter_confined(self) -> None:
        """For a job that becomes one of the task's own processes."""
        self.enter(privileged=True)
        seccomp.confine()
        self.drop_privileges()

    def drop_privileges(self) -> None:
        kernel.keep_capabilities(_CAPABILITIES)

    @contextmanager
    def _visit(self) -> Iterator[None]:
        kernel.enter_mounts(self._inside)
        try:
            yield
        finally:
            kernel.enter_mounts(self._outside)

    def mount(self, layers: list[str], files: dict[str, str]) -> None:
        """Lay the writable scratch disk over the image's layers, and make them the root.

        A new disk is given `files`. A machine that resumes with its memory has its root already.
        """
        if self.layers:
            return
        self.layers = layers
        with self._visit():
            self._mount_disks()
            is_new = not Path("/scratch/upper").exists()
            _mount_overlay("/task", [f"/{layer}" for layer in layers], "/scratch")
            for part in ("dev", "proc", "sys"):
                kernel.mount(f"/parts/{part}", f"/task/{part}", flags=MOVE)
            os.chdir("/task")
            kernel.mount(".", "/", flags=MOVE)
            kernel.enter_mounts(self._inside)
            for name, text in files.items() if is_new else ():
                (path := Path(name)).parent.mkdir(exist_ok=True)
                path.unlink(missing_ok=True)
                path.write_text(text)

    def partition(self, kept: list[str], emptied: list[str], files: list[str]) -> None:
        """Move to the grader's side, where these paths are private. Nothing else may be running.

        A `kept` folder starts as the image has it. All that is started from here on is there.
        """
        self.mount_disks_outside()
        private = {"/proc": kernel.copy_mounts(_GRADERS_PROC)}
        for number, path in enumerate([*kept, *emptied, *files]):
            below = [f"/{layer}{path}" for layer in self.layers if path in kept]
            home = f"/scratch/private/{number}"
            private[path] = kernel.copy_mounts(_make_private(home, below, is_file=path in files))
        proc = os.open("/proc", os.O_PATH)
        with self._visit():
            for path in sorted({p for top in [*kept, *emptied, *files] for p in _lineage(top)}):
                _pin(path, is_file=path in files)
            kernel.unshare(kernel.CLONE_NEWNS)
            for path, mounts in private.items():
                kernel.attach(mounts, path)
            self._inside = os.open("self/ns/mnt", os.O_RDONLY, dir_fd=proc)
        os.close(proc)
        self._pids = os.open(f"{_GRADERS_PROC}/1/ns/pid", os.O_RDONLY)

    def mount_disks_outside(self) -> None:
        if not os.path.ismount("/scratch"):
            self._mount_disks()

    def _mount_disks(self) -> None:
        for layer in self.layers:
            kernel.mount(self.disks[layer], f"/{layer}", "erofs", RDONLY)
        kernel.mount(self.disks["scratch"], "/scratch", "ext4", NOATIME, "noinit_itable")


def _mount_overlay(target: str, below: list[str], home: str) -> None:
    for name in ("upper", "work"):
        os.makedirs(f"{home}/{name}", exist_ok=True)
    layers = f"lowerdir={':'.join(below)},upperdir={home}/upper,workdir={home}/work"
    kernel.mount("overlay", target, "overlay", NODEV | NOATIME, f"{layers},redirect_dir=on")


def _make_private(home: str, below: list[str], *, is_file: bool) -> str:
    os.makedirs(home)
    place = f"{home}/place"
    if is_file:
        Path(place).touch()
    elif below := [path for path in below if os.path.isdir(path) and not os.path.islink(path)]:
        _mount_overlay(place, below, home)
    else:
        os.mkdir(place)
    return place


def _lineage(path: str) -> list[str]:
    return [str(each) for each in (Path(path), *Path(path).parents[:-1])]


def _pin(name: str, *, is_file: bool) -> None:
    """Removing or renaming a path would undo the grader's mount on it, unless it is one here."""
    path = Path(name)
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif is_file:
        shutil.rmtree(path)
    if not path.exists():
        (path.touch if is_file else path.mkdir)()
    kernel.mount(name, name, flags=BIND)


def _start_init(prepare: Callable[[], None]) -> None:
    """The first process of a PID namespace keeps it open and reaps orphans."""
    done, doing = os.pipe()
    if os.fork():
        os.close(doing)
        os.read(done, 1)
        os.close(done)
        return
    prepare()
    os.makedirs("/empty", exist_ok=True)
    os.chroot("/empty")
    os.chdir("/")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.write(doing, b"!")
    while True:
        signal.pause()


def _prepare_graders_side() -> None:
    _mount_proc(_GRADERS_PROC)
    kernel.unshare(kernel.CLONE_NEWPID)
    _start_init(_prepare_tasks_side)


def _prepare_tasks_side() -> None:
    # Both sides then give a process the same number, so that a grader can use the task's pid files.
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(_TASKS_INIT))
    kernel.unshare(kernel.CLONE_NEWNS)
    kernel.mount("sysfs", "/parts/sys", "sysfs", _INERT | RDONLY)
    _mount_proc("/parts/proc")
    _mount_devices()


def _mount_proc(place: str) -> None:
    kernel.mount("proc", place, "proc", _INERT)
    for control in ("sys", "sysrq-trigger", "irq", "fs"):
        path = f"{place}/{control}"
        kernel.mount(path, path, flags=BIND)
        kernel.mount(path, path, flags=BIND | REMOUNT | _INERT | RDONLY)


def _mount_devices() -> None:
    dev = Path("/parts/dev")
    kernel.mount("tmpfs", str(dev), "tmpfs", NOSUID, "mode=755,size=1m")
    screen = {"fb0": (29, 0)} if Path("/dev/fb0").exists() else {}
    for name, numbers in (_DEVICES | screen | _input_devices()).items():
        (dev / name).parent.mkdir(exist_ok=True)
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    for name, target in _DEVICE_LINKS.items():
        (dev / name).symlink_to(target)
    kernel.mount("devpts", f"{dev}/pts", "devpts", NOSUID | NOEXEC, "ptmxmode=666,mode=620,gid=5")
    kernel.mount("tmpfs", f"{dev}/shm", "tmpfs", NOSUID | NODEV, "mode=1777")
    tools = f"/parts{wire.SSH_TOOLS}"
    kernel.mount("/ssh", tools, flags=BIND)
    kernel.mount("/ssh", tools, flags=BIND | REMOUNT | NOSUID | NODEV | RDONLY)


def _input_devices() -> dict[str, tuple[int, int]]:
    found = {}
    for event in Path("/sys/class/input").glob("event*"):
        maker, _, kind = (event / "device/name").read_text().strip().rpartition(" ")
        if maker == "QEMU Virtio":
            major, minor = (event / "dev").read_text().split(":")
            found[f"input/{kind.lower()}"] = int(major), int(minor)
    return found
