"""Who may watch and steer on a shared host, and the log of what each of them did."""

import grp
import json
import os
import pwd
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from appliance.errors import HostError, RefusedError
from appliance.host.state import State
from appliance.policy.caps import Site

LOG = "operators.jsonl"

Right = Literal["watch", "steer"]


def account_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def group_for(sites: Iterable[Site], right: Right) -> grp.struct_group | None:
    for site in sites:
        if name := getattr(site.operators, f"{right}_group"):
            try:
                return grp.getgrnam(name)
            except KeyError:
                raise HostError(
                    f"operators.{right}_group of {site.path}: no group {name}"
                ) from None
    return None


def require_right(sites: Iterable[Site], right: Right, uid: int, gids: Iterable[int]) -> None:
    """The controller's own account, and root, have both."""
    group = group_for(sites, right)
    if uid not in (0, os.geteuid()) and not (group and group.gr_gid in gids):
        whose = f"the group {group.gr_name}" if group else "the account that started it"
        raise RefusedError(f"only {whose} may {right} this run")


def open_to_watchers(sites: Iterable[Site], folder: Path) -> None:
    """If there is such a group, only it can enter the folder besides its owner."""
    if group := group_for(sites, "watch"):
        os.chown(folder, -1, group.gr_gid)
        folder.chmod(0o2750)


def log_action(state: State, uid: int, action: str, **details: object) -> None:
    line = {"format": 1, "at": datetime.now(UTC).isoformat(), "account": account_of(uid)}
    if uid == os.getuid() and (through_sudo := os.environ.get("SUDO_USER")):
        line["sudo_user"] = through_sudo
    state.root.mkdir(parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    with os.fdopen(os.open(state.root / LOG, flags, 0o600), "wb", buffering=0) as log:
        log.write(json.dumps(line | {"action": action} | details).encode() + b"\n")
