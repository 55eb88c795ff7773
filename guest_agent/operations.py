"""What the host can ask for. Each runs in a forked process of its own and returns JSON."""

import json
import os
import shutil
import signal
import sys
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from guest_agent import accounts, archive, groups, kernel, wire
from guest_agent.taskroot import TaskRoot


def wake(root: TaskRoot, entropy: str, now: float) -> None:
    """The first request to every machine. Forks share a past, so give each its own future."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    kernel.reseed(bytes.fromhex(entropy))
    if not root.is_mounted:
        root.mount()
    print("guest agent: the machine is awake", flush=True)


def account(root: TaskRoot, user: str) -> accounts.Account | None:
    root.enter()
    with suppress(LookupError):
        return accounts.find(user)
    return None


def run(
    root: TaskRoot,
    argv: list[str],
    user: str,
    cwd: str,
    env: dict[str, str],
    has_input: bool = False,
) -> None:
    root.enter()
    account = accounts.find(user)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if account.uid:
        kernel.forbid_new_privileges()
    for pipe in (0, 1, 2) if has_input else (1, 2):
        os.fchown(pipe, account.uid, account.gid)  # or it could not open /dev/stdout
    account.become()
    os.chdir(cwd)
    identity = {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
    try:
        os.execvpe(argv[0], argv, identity | env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127)


def serve_ssh(root: TaskRoot, host_key: str, visitor: str, port: int, env: dict[str, str]) -> None:
    """The keys go in memory, in a folder that only root can write."""
    root.enter()
    folder = Path(f"/dev/.visit-{port}")
    folder.mkdir(exist_ok=True)
    (folder / "authorized_keys").write_text(visitor)
    (folder / "host_key").touch(0o600)
    (folder / "host_key").write_bytes(bytes.fromhex(host_key))
    os.dup2(1, 2)
    # In the foreground, with this environment, and with neither passwords nor forwards.
    argv = [
        f"{wire.SSH_TOOLS}/dropbear",
        "-F",
        "-E",
        "-e",
        "-s",
        "-j",
        "-k",
        "-m",
        "-P",
        os.devnull,
    ]
    argv += ["-r", f"{folder}/host_key", "-D", str(folder), "-p", f"{wire.LOOPBACK}:{port}"]
    run(root, argv, "root", "/", env)


def unpack(root: TaskRoot) -> None:
    """Remove the paths that the inserted payload replaces, then extract it over the task's root."""
    kernel.mount(root.disks["payload"], "/payload", "iso9660", kernel.RDONLY)
    try:
        replace = json.loads(Path("/payload/meta-data").read_bytes())["replace"]
        payload = Path("/payload/payload.tar").open("rb")  # noqa: SIM115
    finally:
        kernel.detach("/payload")
    remove(root, replace)
    with payload, tarfile.TarFile(fileobj=payload, errorlevel=2) as members:
        members.extractall("/", numeric_owner=True, filter="fully_trusted")


def mount_bundle(root: TaskRoot) -> None:
    """The task's side has no disk devices, so the disk is named by a descriptor."""
    device = os.open(root.disks["bundle"], os.O_RDONLY)
    root.enter()
    flags = kernel.RDONLY | kernel.NOSUID | kernel.NODEV
    kernel.mount(f"/proc/self/fd/{device}", wire.BUNDLE, "erofs", flags)


def remove(root: TaskRoot, paths: list[str]) -> None:
    root.enter()
    for path in map(Path, paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def collect(root: TaskRoot, rules: list[tuple[str, list[str]]]) -> None:
    root.enter()
    with open(sys.stdout.fileno(), "wb", closefd=False) as out:
        archive.send(rules, out)


def settle(root: TaskRoot) -> list[str]:
    """Flush the disk, and name some of what is alive only in memory."""
    others = [pid for pid in groups.members() if pid != os.getpid()]
    root.enter()
    os.sync()
    shared = [f"/dev/shm/{name}" for name in os.listdir("/dev/shm")]
    return [ascii(name)[1:-1] for name in [*map(_process_name, others[:16]), *shared[:16]]]


def _process_name(pid: int) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes().strip())
    except OSError:
        return f"process {pid}"


BY_NAME: dict[str, Callable[..., object]] = {
    operation.__name__: operation
    for operation in (account, run, serve_ssh, unpack, mount_bundle, remove, collect, settle)
}
