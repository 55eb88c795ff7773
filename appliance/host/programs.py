"""Run the host's programs as the machines' account, with none of the operator's environment."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from appliance import limits
from appliance.errors import HostError
from appliance.host.account import Account
from appliance.host.threads import to_completion

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENVIRONMENT = {"PATH": PATH, "LANG": "C.UTF-8"}

_GRACE_SEC = 5


class ProgramError(HostError):
    def __init__(self, program: str, code: int, output: str) -> None:
        super().__init__(f"{program} exited with status {code}:\n{output}")
        self.output = output


def find(program: str) -> Path:
    if not (found := shutil.which(program, path=PATH)):
        raise HostError(f"{program} is not installed; run ./just setup")
    return Path(found)


async def run(
    account: Account,
    *argv: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path = Path("/"),
    on_output: Callable[[bytes], None] | None = None,
) -> None:
    process = await asyncio.create_subprocess_exec(
        find(str(argv[0])),
        *argv[1:],
        env={**ENVIRONMENT, **(env or {})},
        cwd=cwd,
        umask=0o022,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
        **account.spawn_options,
    )
    assert process.stdout
    last = b""
    try:
        while data := await process.stdout.read(64 * limits.KIB):
            last = (last + data)[-limits.EXCERPT_BYTES :]
            if on_output:
                on_output(data)
        code = await process.wait()
    except BaseException:
        await to_completion(_stop(process))
        raise
    if code:
        raise ProgramError(str(argv[0]), code, last.decode(errors="replace").strip())


async def _stop(process: asyncio.subprocess.Process) -> None:
    for request in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, TimeoutError):
            os.killpg(process.pid, request)
            await asyncio.wait_for(process.communicate(), _GRACE_SEC)
