"""The operations that Linux does in its own way."""

import os
import time
from contextlib import suppress
from pathlib import Path

from guest_agent import accounts, kernel, visits, wire
from guest_agent.resident import commands
from guest_agent.resident.linux.system import GROUPS
from guest_agent.resident.streams import Stream

_RUNTIME = "/opt/ale-agent"


def wake(stream: Stream, entropy: str, now: float) -> None:
    """The first request to every machine. Forks share a past, so give each its own future."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    kernel.reseed(bytes.fromhex(entropy))
    if not os.path.ismount(GROUPS):  # the system's own may be of the first version
        kernel.mount("cgroup2", GROUPS, "cgroup2")
        os.symlink(f"{_RUNTIME}/ssh", wire.SSH_TOOLS)


def account(stream: Stream, user: str) -> accounts.Account | None:
    with suppress(LookupError):
        return accounts.find(user)
    return None


def mount_bundle(stream: Stream) -> None:
    if not os.path.ismount(wire.BUNDLE):
        (serial,) = (s for s in Path("/sys/block").glob("vd*/serial") if s.read_text() == "bundle")
        flags = kernel.RDONLY | kernel.NOSUID | kernel.NODEV
        kernel.mount(f"/dev/{serial.parent.name}", wire.BUNDLE, "erofs", flags)


def serve_ssh(stream: Stream, host_key: str, visitor: str, port: int, env: dict[str, str]) -> None:
    argv = ["sh", "-c", 'exec "$@" 2>&1', "sh", *visits.prepare_server(host_key, visitor, port)]
    commands.run(stream, argv, "root", "/", {"PATH": os.defpath} | env)


OPERATIONS = (wake, account, mount_bundle, serve_ssh)
