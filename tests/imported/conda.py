"""conda.py SPEC PLATFORM PREFIX"""

import asyncio
import os
import sys

from rattler import Platform, VirtualPackage, install, solve


async def main(spec, platform, prefix):
    host = VirtualPackage.detect() if platform == "linux-64" else []
    records = await solve(
        ["conda-forge"], [spec], platforms=[platform, "noarch"], virtual_packages=host
    )
    await install(records, prefix, platform=Platform(platform), show_progress=False)


asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads sometimes abort an interpreter that is shutting down
