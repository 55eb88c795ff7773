"""The Linux calls that Python does not wrap."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWPID = 0x20000000

RDONLY, NOSUID, NODEV, NOEXEC = 1, 2, 4, 8
REMOUNT, NOATIME, BIND, MOVE = 32, 1024, 4096, 8192

_MNT_DETACH = 2
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_RNDADDENTROPY = 0x40085203
_RNDRESEEDCRNG = 0x5207
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result < 0:
        error = ctypes.get_errno()
        raise OSError(error, os.strerror(error), what)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    place = Path(target)
    if not place.exists():
        place.mkdir(parents=True)
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags)
    _check(_libc.mount(*arguments, options.encode()), f"mount {source}")


def detach(target: str) -> None:
    _check(_libc.umount2(target.encode(), _MNT_DETACH), target)


def unshare(namespace: int) -> None:
    _check(_libc.unshare(namespace), "unshare")


def enter_mounts(namespace: int) -> None:
    _check(_libc.setns(namespace, CLONE_NEWNS), "setns")


def _prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def bound_capabilities(kept: set[int]) -> None:
    """No program started from here on can have any other. This process keeps its own."""
    last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    for capability in set(range(last + 1)) - kept:
        _prctl(_PR_CAPBSET_DROP, capability)


def forbid_new_privileges() -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def reseed(entropy: bytes) -> None:
    """Adding entropy is not enough: the generator would not draw on it for up to a minute."""
    with Path("/dev/urandom").open("wb", buffering=0) as device:
        credited = struct.pack("ii", 8 * len(entropy), len(entropy)) + entropy
        fcntl.ioctl(device, _RNDADDENTROPY, credited)
        fcntl.ioctl(device, _RNDRESEEDCRNG)


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
