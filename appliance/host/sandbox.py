"""What a program that handles a guest's data can see of the host: arguments for bubblewrap."""

from collections.abc import Iterable
from pathlib import Path

_SYSTEM = (
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/qemu",
    "/usr/share/seabios",
    "/etc/ld.so.cache",
)


def words(
    readable: Iterable[Path], writable: Iterable[Path], devices: Iterable[Path] = ()
) -> list[str | Path]:
    """Single files are writable, never a folder: it cannot put a link where the host will look."""
    said: list[str | Path] = ["--unshare-all", "--unshare-user", "--disable-userns"]
    said += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    for system in _SYSTEM:
        said += ["--ro-bind-try", system, system]
    said += ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"]
    for how, paths in (("--ro-bind", readable), ("--bind", writable), ("--dev-bind", devices)):
        for path in paths:
            said += [how, path, path]
    return [*said, "--remount-ro", "/dev", "--remount-ro", "/"]
