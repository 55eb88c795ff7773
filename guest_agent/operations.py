"""What the host can ask for. Most run in a forked process of their own. Each returns JSON."""

import json
import os
import signal
import socket
import sys
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from guest_agent import accounts, archive, groups, kernel, visits, wire
from guest_agent.taskroot import TaskRoot
from guest_agent.watch import past
from guest_agent.watch.operation import watch

_RESTART_SEC = 1
_LOOK_SEC = 0.05
_IDLE_SHARE = 0.05


def wake(
    root: TaskRoot,
    entropy: str,
    now: float,
    layers: list[str],
    hostname: str,
    files: dict[str, str],
    cpu_share: float | None,
) -> None:
    """The first request to every machine. Forks share a past, so give each its own future."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    kernel.reseed(bytes.fromhex(entropy))
    socket.sethostname(hostname)
    if cpu_share:
        groups.limit_processors(cpu_share)
    root.mount(layers, files)
    print("guest agent: the machine is awake", flush=True)


def partition(
    root: TaskRoot, kept: list[str], emptied: list[str], files: list[str], is_hidden: bool
) -> None:
    if is_hidden:
        with groups.frozen():
            root.partition(kept, emptied, files)
    groups.begin_graders()


def begin(root: TaskRoot) -> None:
    """Whatever changes from now on is the agent's doing."""
    root.mount_disks_outside()
    past.note_the_beginning()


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
    may_gain_privileges: bool = False,
    restart: str = "no",
) -> None:
    root.enter_confined()
    while restart != "no" and (child := os.fork()):
        if not os.waitpid(child, 0)[1] and restart == "on-failure":
            return
        time.sleep(_RESTART_SEC)
    account = accounts.find(user)
    if account.uid and not may_gain_privileges:
        kernel.forbid_new_privileges()
    for pipe in (0, 1, 2) if has_input else (1, 2):
        os.fchown(pipe, account.uid, account.gid)  # or it could not open /dev/stdout
    _execute(argv, account, cwd, env)


def _execute(argv: list[str], account: accounts.Account, cwd: str, env: dict[str, str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    account.become()
    os.chdir(cwd)
    identity = {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
    try:
        os.execvpe(argv[0], argv, identity | env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127)


def serve_ssh(root: TaskRoot, host_key: str, visitor: str, port: int, env: dict[str, str]) -> None:
    root.enter_confined()
    os.dup2(1, 2)
    _execute(visits.prepare_server(host_key, visitor, port), accounts.find("root"), "/", env)


def unpack(root: TaskRoot) -> None:
    """Remove the paths that the inserted payload replaces, then extract it over the task's root."""
    kernel.mount(root.disks["payload"], "/payload", "iso9660", kernel.RDONLY)
    try:
        metadata = json.loads(Path("/payload/meta-data").read_bytes())
        payload = Path("/payload/payload.tar").open("rb")  # noqa: SIM115
    finally:
        kernel.detach("/payload")
    root.enter(payload.fileno())
    archive.remove(metadata["replace"])
    with payload, tarfile.TarFile(fileobj=payload, errorlevel=2) as members:
        members.extractall("/", numeric_owner=True, filter="fully_trusted")
    for path in filter(os.path.isfile, metadata["executable"]):
        os.chmod(path, os.stat(path).st_mode | 0o111)


def mount_bundle(root: TaskRoot) -> None:
    """The task's side has no disk devices, so it is mounted here and then moved."""
    flags = kernel.RDONLY | kernel.NOSUID | kernel.NODEV
    kernel.mount(root.disks["bundle"], "/bundle", "erofs", flags)
    root.enter(bundle := kernel.copy_mounts("/bundle"), privileged=True)
    if not os.path.ismount(wire.BUNDLE):
        os.makedirs(wire.BUNDLE, exist_ok=True)
        kernel.attach(bundle, wire.BUNDLE)


def make_folders(root: TaskRoot, modes: dict[str, int]) -> None:
    """One that exists keeps its owner and mode."""
    root.enter()
    for path, mode in modes.items():
        if not os.path.isdir(path):
            os.makedirs(path)
            os.chmod(path, mode)


def remove(root: TaskRoot, paths: list[str]) -> None:
    root.enter()
    archive.remove(paths)


def collect(root: TaskRoot, rules: list[tuple[str, list[str]]]) -> None:
    root.enter(descriptors := os.open("/proc/self/fd", os.O_PATH))
    with open(sys.stdout.fileno(), "wb", closefd=False) as out:
        archive.send(rules, out, archive.Files(descriptors))


def settle(root: TaskRoot) -> list[str]:
    """Flush the disk, and name some of what is alive only in memory."""
    others = [pid for pid in groups.members() if pid != os.getpid()]
    names = list(map(_process_name, others[:16]))
    root.enter()
    os.sync()
    shared = [f"/dev/shm/{name}" for name in os.listdir("/dev/shm")]
    return [ascii(name)[1:-1] for name in [*names, *shared[:16]]]


def await_rest(root: TaskRoot, seconds: float, argv: list[str]) -> None:
    """Wait until a process has these arguments, or all have been nearly idle for `seconds`."""
    wanted = "".join(f"{word}\0" for word in argv).encode()
    since, used = time.monotonic(), groups.seconds_used()
    while time.monotonic() < since + seconds and not (argv and wanted in _command_lines()):
        time.sleep(_LOOK_SEC)
        if (now := groups.seconds_used()) - used > _IDLE_SHARE * seconds:
            since, used = time.monotonic(), now


def _command_lines() -> list[bytes]:
    lines = []
    for pid in groups.members():
        with suppress(OSError):
            lines.append(Path(f"/proc/{pid}/cmdline").read_bytes())
    return lines


def _process_name(pid: int) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes().strip())
    except OSError:
        return f"process {pid}"


BY_NAME: dict[str, Callable[..., object]] = {
    operation.__name__: operation
    for operation in (
        *(account, run, serve_ssh, await_rest, begin, settle, watch),
        *(unpack, mount_bundle, make_folders, remove, collect),
    )
}
UNFORKED: dict[str, Callable[..., object]] = {"wake": wake, "partition": partition}
"""These change the guest agent's own process."""
