"""install_python.py VERSION PREFIX: conda-forge's CPython, as each Debian has only one."""

import asyncio
import os
import sys

from rattler import BuildString, GenericVirtualPackage, PackageName, Version, install, solve

OLDEST_HOST = {"__glibc": "2.31", "__linux": "5.10", "__unix": "0"}


async def main(version: str, prefix: str) -> None:
    host = [
        GenericVirtualPackage(PackageName(n), Version(v), BuildString("0"))
        for n, v in OLDEST_HOST.items()
    ]
    wanted = [f"python {version}.*", f"python_abi * *_cp{version.replace('.', '')}", "pip"]
    records = await solve(["conda-forge"], wanted, virtual_packages=host)
    await install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads sometimes abort an interpreter that is shutting down
