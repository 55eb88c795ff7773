"""Install conda-forge's Node.js into the bundle: Debian's is too old for OpenClaw."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(version: str) -> None:
    wanted = [f"nodejs =={version}"]
    records = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(records, "/opt/ale-harness", show_progress=False)


asyncio.run(main(sys.argv[1]))
os._exit(0)  # rattler's threads sometimes abort an interpreter that is shutting down
