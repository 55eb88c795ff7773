"""The Linux calls that Python does not wrap."""

import ctypes
import fcntl
import itertools
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWPID = 0x20000000

RDONLY, NOSUID, NODEV, NOEXEC = 1, 2, 4, 8
REMOUNT, NOATIME, BIND, MOVE = 32, 1024, 4096, 8192

_MNT_DETACH = 2
_HERE, _CLONE_TREE, _FROM_DESCRIPTOR = -100, 0x8001 | os.O_CLOEXEC, 4
_CAPABILITIES_3 = 0x20080522
_SYS_BPF = 321
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP, _A_FILTER = 22, 2
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_RNDADDENTROPY = 0x40085203
_RNDRESEEDCRNG = 0x5207
_SIOCADDRT, _SIOCDELRT, _SIOCSIFFLAGS = 0x890B, 0x890C, 0x8914
_UP = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> int:
    if result < 0:
        error = ctypes.get_errno()
        raise OSError(error, os.strerror(error), what)
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    place = Path(target)
    if not place.exists():
        place.mkdir(parents=True)
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags)
    _check(_libc.mount(*arguments, options.encode()), f"mount {source}")


def detach(target: str) -> None:
    _check(_libc.umount2(target.encode(), _MNT_DETACH), target)


def copy_mounts(path: str) -> int:
    """What is at `path`, with the mounts below it, to `attach` in any namespace."""
    return _check(_libc.open_tree(_HERE, path.encode(), _CLONE_TREE), path)


def attach(mounts: int, target: str) -> None:
    _check(_libc.move_mount(mounts, b"", _HERE, target.encode(), _FROM_DESCRIPTOR), target)
    os.close(mounts)


def unshare(namespace: int) -> None:
    _check(_libc.unshare(namespace), "unshare")


def enter_mounts(namespace: int) -> None:
    _check(_libc.setns(namespace, CLONE_NEWNS), "setns")


def beget_in(namespace: int) -> None:
    _check(_libc.setns(namespace, CLONE_NEWPID), "setns")


def close_all_but(*kept: int) -> None:
    """The standard streams stay too."""
    for low, high in itertools.pairwise([2, *sorted(kept), 1 << 30]):
        os.closerange(low + 1, high)


def _prctl(option: int, value: int, more: int = 0) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, more, 0, 0))), "prctl")


def filter_calls(code: bytes) -> None:
    rows = ctypes.create_string_buffer(code)
    program = ctypes.create_string_buffer(struct.pack("HQ", len(code) // 8, ctypes.addressof(rows)))
    _prctl(_PR_SET_SECCOMP, _A_FILTER, ctypes.addressof(program))


def fanotify(flags: int) -> int:
    return _check(
        _libc.fanotify_init(flags, os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK), "fanotify"
    )


def mark(notifier: int, how: int, events: int, path: str) -> None:
    _check(_libc.fanotify_mark(notifier, how, ctypes.c_uint64(events), _HERE, path.encode()), path)


def bound_capabilities(kept: set[int]) -> None:
    """No program started from here on can have any other. This process keeps its own."""
    last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    for capability in set(range(last + 1)) - kept:
        _prctl(_PR_CAPBSET_DROP, capability)


def keep_capabilities(kept: set[int]) -> None:
    mask = sum(1 << capability for capability in kept)
    header = struct.pack("Ii", _CAPABILITIES_3, 0)
    _check(_libc.capset(header, struct.pack("II16x", mask, mask)), "capset")


def hide_memory() -> None:
    """From other processes: this one's and its children's, until they start a program."""
    _prctl(_PR_SET_DUMPABLE, 0)


def forbid_new_privileges() -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def reseed(entropy: bytes) -> None:
    """Adding entropy is not enough: the generator would not draw on it for up to a minute."""
    with Path("/dev/urandom").open("wb", buffering=0) as device:
        credited = struct.pack("ii", 8 * len(entropy), len(entropy)) + entropy
        fcntl.ioctl(device, _RNDADDENTROPY, credited)
        fcntl.ioctl(device, _RNDRESEEDCRNG)


def socket_address(address: str) -> bytes:
    return struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(address))


def configure(interface: bytes, request: int, value: bytes) -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, request, struct.pack("16s24s", interface, value))


def bring_up(interface: bytes) -> None:
    configure(interface, _SIOCSIFFLAGS, struct.pack("H", _UP))


def route_all_to_loopback(is_wanted: bool) -> None:
    device, anywhere = ctypes.create_string_buffer(b"lo"), socket_address("0.0.0.0")
    route = struct.pack("8x48sH30xQ24x", 3 * anywhere, _UP, ctypes.addressof(device))
    with socket.socket() as handle, suppress(FileExistsError, ProcessLookupError):
        fcntl.ioctl(handle, _SIOCADDRT if is_wanted else _SIOCDELRT, route)


def bpf(command: int, layout: str, *fields: int | bytes) -> int:
    """Bytes are passed by their address."""
    held = [ctypes.create_string_buffer(f) if isinstance(f, bytes) else f for f in fields]
    packed = struct.pack(layout, *(f if isinstance(f, int) else ctypes.addressof(f) for f in held))
    request = packed.ljust(128, b"\0")
    return _check(_libc.syscall(_SYS_BPF, command, request, len(request)), "bpf")
