"""The task's accounts, read from its files: its C library's modules are never loaded."""

import os
from typing import NamedTuple


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str

    def become(self) -> None:
        groups = [int(row[2]) for row in _rows("/etc/group", 4) if self.name in row[3].split(",")]
        os.setgroups([self.gid, *groups])
        os.setgid(self.gid)
        os.setuid(self.uid)


def find(name_or_uid: str) -> Account:
    for name, _, uid, gid, _, home, _ in _rows("/etc/passwd", 7):
        if name_or_uid in (name, uid):
            return Account(name, int(uid), int(gid), home)
    raise LookupError(f"the image has no account {name_or_uid!r}")


def _rows(path: str, width: int) -> list[list[str]]:
    with open(path, "rb") as file:
        lines = os.fsdecode(file.read()).splitlines()
    return [row for line in lines if len(row := line.split(":")) == width]
