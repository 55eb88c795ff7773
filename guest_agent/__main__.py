"""The first process of a machine that boots the appliance's own kernel."""

import gc
import os
import resource
import time
import warnings  # noqa: F401 (os.execvpe imports it, and a job can import nothing)
from pathlib import Path

from guest_agent import groups, kernel, wire
from guest_agent.server import Server
from guest_agent.taskroot import TaskRoot

_OPEN_FILES = (65536, 1 << 20)
_SETTINGS = {
    "fs/protected_hardlinks": 1,
    "fs/protected_symlinks": 1,
    "kernel/dmesg_restrict": 1,
    "kernel/io_uring_disabled": 2,
    "kernel/modules_disabled": 1,
    "kernel/sysrq": 0,
    "net/ipv4/ping_group_range": "0 2147483647",
    "user/max_user_namespaces": 0,
}


def _open_port() -> int:
    while True:
        for name in Path("/sys/class/virtio-ports").glob("*/name"):
            if name.read_text().strip() == wire.PORT:
                return os.open(f"/dev/{name.parent.name}", os.O_RDWR)
        time.sleep(0.01)


def main() -> None:
    os.umask(0o022)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for name, value in _SETTINGS.items():
        Path("/proc/sys", name).write_text(str(value))
    resource.setrlimit(resource.RLIMIT_NOFILE, _OPEN_FILES)
    kernel.bring_up(b"lo")
    groups.prepare()
    root = TaskRoot()
    server = Server(_open_port(), root)
    gc.freeze()  # a collection would write to every page that forks could have shared
    server.serve()


main()
