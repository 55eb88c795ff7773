"""Hand the guest agent to an imported image's loader, which asks for it at every boot."""

import asyncio
import io
import zipfile

from appliance import limits, shipped
from appliance.errors import GuestError, HostError
from appliance.taskspec.tree import Tree
from guest_agent import wire


def resident_agent() -> Tree:
    return Tree.scan(shipped.GUEST_AGENT, skip=["installer", "watch"])


async def load(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """When this returns, the next bytes each way are frames."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, entry in resident_agent().items():
            if entry.is_file:
                files.writestr(f"guest_agent/{name}", entry.source.read_bytes())
    await _greeting(reader)
    writer.write(archive.tell().to_bytes(4) + archive.getvalue())
    await _greeting(reader)


async def _greeting(reader: asyncio.StreamReader) -> None:
    try:
        said = await reader.readexactly(len(wire.LOADER))
    except (asyncio.IncompleteReadError, ConnectionError):
        raise HostError("the machine ended before its guest agent started") from None
    if said != wire.LOADER:
        raise GuestError(f"the image's loader is not one that we know: {said[: limits.KIB]!r}")
