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


def find(user: str) -> Account:
    """As a Dockerfile's USER has it: a name or a number, and perhaps `:group`."""
    name_or_uid, _, group = user.partition(":")
    account = _named(name_or_uid)
    return account._replace(gid=_gid(group)) if group else account


def _named(name_or_uid: str) -> Account:
    for name, _, uid, gid, _, home, _ in _rows("/etc/passwd", 7):
        if name_or_uid in (name, uid):
            return Account(name, int(uid), int(gid), home)
    if name_or_uid == "root" or name_or_uid.isdecimal():
        return Account(name_or_uid, 0 if name_or_uid == "root" else int(name_or_uid), 0, "/")
    raise LookupError(f"the image has no account {name_or_uid!r}")


def _gid(group: str) -> int:
    gid = next((row[2] for row in _rows("/etc/group", 4) if row[0] == group), group)
    if not gid.isdecimal():
        raise LookupError(f"the image has no group {group!r}")
    return int(gid)


def _rows(path: str, width: int) -> list[list[str]]:
    try:
        with open(path, "rb") as file:
            lines = os.fsdecode(file.read()).splitlines()
    except FileNotFoundError:
        return []
    return [row for line in lines if len(row := line.split(":")) == width]
