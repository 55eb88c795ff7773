"""The SSH server for one visit of an operator's."""

import os
from pathlib import Path

from guest_agent import wire


def prepare_server(host_key: str, visitor: str, port: int) -> list[str]:
    """Returns its command. The keys go in memory, in a folder that only root can write."""
    folder = Path(f"/dev/.visit-{port}")
    folder.mkdir(exist_ok=True)
    (folder / "authorized_keys").write_text(visitor)
    (folder / "host_key").touch(0o600)
    (folder / "host_key").write_bytes(bytes.fromhex(host_key))
    # In the foreground, with this environment, and with neither passwords nor forwards.
    argv = [f"{wire.SSH_TOOLS}/dropbear", "-F", "-E", "-e", "-s", "-j", "-k", "-m"]
    argv += ["-P", os.devnull, "-r", f"{folder}/host_key", "-D", str(folder)]
    return [*argv, "-p", f"{wire.LOOPBACK}:{port}"]
