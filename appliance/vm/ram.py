"""A template's memory, as its forks are given it."""

import errno
import fcntl
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from appliance.host import programs
from appliance.host.account import Account

_SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL


class SealedRam:
    """A copy that nothing can change. QEMU opens even a copy-on-write file for writing."""

    def __init__(self, source: Path, account: Account) -> None:
        memory = os.memfd_create("ale-template", os.MFD_ALLOW_SEALING)
        try:
            _copy_keeping_holes(source, memory)
            fcntl.fcntl(memory, fcntl.F_ADD_SEALS, _SEALS)
            # The machines' account cannot open a root controller's files through /proc, so a
            # process of its own holds this one. It ends when we do, because its input does.
            self._holder = subprocess.Popen(
                [programs.find("cat")],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                pass_fds=[memory],
                start_new_session=True,
                **account.spawn_options,
            )
        finally:
            os.close(memory)
        self.path = Path(f"/proc/{self._holder.pid}/fd/{memory}")

    def close(self) -> None:
        self._holder.communicate()


def _copy_keeping_holes(source: Path, target: int) -> None:
    os.ftruncate(target, source.stat().st_size)
    with source.open("rb") as file:
        for start, end in data_extents(file.fileno()):
            at = os.lseek(target, start, os.SEEK_SET)
            while at < end:
                at += os.sendfile(target, file.fileno(), at, end - at)


def data_extents(file: int) -> Iterator[tuple[int, int]]:
    end = 0
    try:
        while True:
            start = os.lseek(file, end, os.SEEK_DATA)
            end = os.lseek(file, start, os.SEEK_HOLE)
            yield start, end
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
