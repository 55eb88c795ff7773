"""A machine's own TPM. A guest talks to swtpm, so that is sandboxed as QEMU is."""

import asyncio
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from appliance.host import programs, sandbox
from appliance.host.account import Account
from appliance.host.threads import to_completion

_EXIT_SEC = 5


@asynccontextmanager
async def emulated(account: Account, state: Path, address: Path) -> AsyncIterator[None]:
    """`state` holds its keys. It ends when QEMU lets go of the socket at `address`."""
    program = programs.find("swtpm")
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(str(address))
        listening.listen()
        process = await asyncio.create_subprocess_exec(
            *(programs.find("bwrap"), *sandbox.words([program], [state])),
            *(program, "socket", "--tpm2", "--terminate"),
            *("--ctrl", f"type=unixio,fd={listening.fileno()}"),
            *("--tpmstate", f"backend-uri=file://{state}"),
            pass_fds=[listening.fileno()],
            env=programs.ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **account.spawn_options,
        )
    try:
        account.give(address)
        yield
    finally:
        address.unlink(missing_ok=True)
        with suppress(ProcessLookupError):
            process.kill()
        await to_completion(asyncio.wait_for(process.wait(), _EXIT_SEC))
