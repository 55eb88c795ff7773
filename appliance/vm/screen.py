"""A machine's display, read through the hypervisor."""

import asyncio
import io

from appliance.errors import GuestError
from appliance.host.threads import in_thread
from appliance.vm.domain import Domain


class Screen:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._one_at_a_time = asyncio.Lock()
        self._pixels = self._png = b""

    async def picture(self) -> bytes:
        """As PNG."""
        async with self._one_at_a_time:
            return await in_thread(self._take)

    def _take(self) -> bytes:
        from PIL import Image

        if (pixels := self._domain.dump_screen()) != self._pixels:
            png = io.BytesIO()
            try:
                Image.open(io.BytesIO(pixels), formats=["PPM"]).save(png, "PNG", compress_level=3)
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                raise GuestError(f"the screen cannot be read: {error}") from None
            self._pixels, self._png = pixels, png.getvalue()
        return self._png
