"""Processes and files on Linux."""

import itertools
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from guest_agent import accounts, archive, kernel

FILES = archive.Files(os.open("/proc/self/fd", os.O_PATH))

GROUPS = "/run/ale-groups"
_DYING_SEC = 5
_numbers = itertools.count()


class Tree:
    """A command in a control group, which no process that it starts can leave by itself."""

    def __init__(
        self,
        argv: list[str],
        user: str,
        cwd: str,
        env: dict[str, str],
        pipes: tuple[int, int, int],
        may_gain_privileges: bool,
    ) -> None:
        account = accounts.find(user)
        self._members = Path(f"{GROUPS}/ale-jobs/{next(_numbers)}/cgroup.procs")
        self._members.parent.mkdir(parents=True)

        def enter() -> None:
            self._members.write_bytes(b"0")
            if account.uid and not may_gain_privileges:
                kernel.forbid_new_privileges()
            account.become()

        for pipe in pipes:
            os.fchown(pipe, account.uid, account.gid)  # or it could not open /dev/stdout
        self._process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={"HOME": account.home, "USER": account.name, "LOGNAME": account.name} | env,
            stdin=pipes[0],
            stdout=pipes[1],
            stderr=pipes[2],
            start_new_session=True,
            preexec_fn=enter,
        )

    def wait(self) -> int:
        return self._process.wait()

    def kill(self) -> None:
        deadline = time.monotonic() + _DYING_SEC
        while (pids := self._pids()) and time.monotonic() < deadline:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.005)

    def members(self) -> list[str]:
        names = []
        for pid in self._pids():
            with suppress(OSError):
                names.append(os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes().strip()))
        return names

    def release(self) -> None:
        with suppress(OSError):
            self._members.parent.rmdir()

    def _pids(self) -> list[int]:
        try:
            return list(map(int, self._members.read_bytes().split()))
        except OSError:
            return []


def protect(path: str, mode: int, uid: int, gid: int) -> None:
    os.chown(path, uid, gid)
    os.chmod(path, mode)


def flush() -> None:
    os.sync()
