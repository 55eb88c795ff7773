"""The account that builds, libvirt and QEMU run as. It is never root."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from appliance.errors import HostError

SERVICE_ACCOUNT = "ale"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @classmethod
    def for_machines(cls) -> Self:
        """The caller's own account, or the service account if the caller is root."""
        try:
            entry = pwd.getpwuid(uid) if (uid := os.geteuid()) else pwd.getpwnam(SERVICE_ACCOUNT)
        except KeyError:
            problem = f"there is no account {SERVICE_ACCOUNT!r} to run machines as"
            raise HostError(f"{problem}; run ./just setup") from None
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid)

    @property
    def spawn_options(self) -> dict[str, Any]:
        """Keyword arguments that make a subprocess run as this account."""
        if self.uid == os.geteuid():
            return {}
        groups = os.getgrouplist(self.name, self.gid)
        return {"user": self.uid, "group": self.gid, "extra_groups": groups}

    def give(self, path: Path) -> Path:
        """Make this account the owner of `path` and everything below it."""
        if self.uid != os.geteuid():
            for each in (*path.rglob("*"), path):
                os.lchown(each, self.uid, self.gid)
        return path

    def share(self, path: Path) -> Path:
        """Take `path` for the controller, and let this account, and no other, read it."""
        group_reads = self.uid != os.geteuid()
        os.chown(path, os.geteuid(), self.gid if group_reads else -1)
        mode = 0o750 if path.is_dir() else 0o640
        path.chmod(mode if group_reads else mode & 0o700)
        return path

    def directory(self, path: Path) -> Path:
        """A private directory of this account's, made if it is missing."""
        if not path.is_dir():
            path.mkdir(0o700, exist_ok=True)
            self.give(path)
        return path
