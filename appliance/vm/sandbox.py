"""What one machine's QEMU can see of the host: the arguments that emulator.sh gives bubblewrap."""

import os
from collections.abc import Iterable
from pathlib import Path

_SYSTEM = (
    "/usr/bin/qemu-system-x86_64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/qemu",
    "/usr/share/seabios",
    "/etc/ld.so.cache",
)


def arguments(readable: Iterable[Path], writable: Iterable[Path], devices: Iterable[Path]) -> bytes:
    """Single files are bound, never a folder: QEMU cannot put a link where the host will look."""
    words: list[str | Path] = ["--unshare-all", "--unshare-user", "--disable-userns"]
    words += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    for system in _SYSTEM:
        words += ["--ro-bind-try", system, system]
    words += ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"]
    for how, paths in (("--ro-bind", readable), ("--bind", writable), ("--dev-bind", devices)):
        for path in paths:
            words += [how, path, path]
    words += ["--remount-ro", "/dev", "--remount-ro", "/"]
    return b"".join(os.fsencode(word) + b"\0" for word in words)
