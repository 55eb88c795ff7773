"""Install conda-forge's CPython in /opt/python: each Debian has only one version of its own."""

import asyncio
import sys

from rattler import BuildString, GenericVirtualPackage, PackageName, Version, install, solve

OLDEST_HOST = {"__glibc": "2.31", "__linux": "5.10", "__unix": "0"}


async def main(version: str) -> None:
    host = [
        GenericVirtualPackage(PackageName(n), Version(v), BuildString("0"))
        for n, v in OLDEST_HOST.items()
    ]
    wanted = [f"python {version}.*", f"python_abi * *_cp{version.replace('.', '')}", "pip"]
    records = await solve(["conda-forge"], wanted, virtual_packages=host)
    await install(records, "/opt/python", show_progress=False)


asyncio.run(main(sys.argv[1]))
