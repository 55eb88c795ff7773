"""A template's memory, as its forks are given it."""

import fcntl
import os
import subprocess
from pathlib import Path

from appliance.host import programs
from appliance.host.account import Account
from appliance.host.sparse import copy_keeping_holes

_SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL


class SealedRam:
    """A copy that nothing can change. QEMU opens even a copy-on-write file for writing."""

    def __init__(self, source: Path, account: Account) -> None:
        memory = os.memfd_create("ale-template", os.MFD_ALLOW_SEALING)
        try:
            copy_keeping_holes(source, memory)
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
