"""The network between an episode's machines. The host moves packets, and reads only addresses."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from appliance.errors import AleError
from appliance.vm import forwards
from appliance.vm.channel import Channel, Job
from appliance.vm.forwards import Handler
from guest_agent import wire


class Switch:
    def __init__(self) -> None:
        self._ports: dict[bytes, tuple[Job, asyncio.Lock]] = {}

    @asynccontextmanager
    async def plug(
        self, channel: Channel, address: str, outbound: Handler, is_open: bool
    ) -> AsyncIterator[None]:
        """`outbound` gets each look-up and, if it `is_open`, each connection to another host."""
        own = socket.inet_aton(address)
        plugging = forwards.accepting(channel, outbound, "plug", address=address, is_open=is_open)
        async with plugging as job:
            self._ports[own] = job, asyncio.Lock()
            carrying = asyncio.create_task(self._carry(job, own))
            try:
                yield
            finally:
                del self._ports[own]
                carrying.cancel()
                await asyncio.wait([carrying])

    async def _carry(self, job: Job, own: bytes) -> None:
        packets = wire.Packets()
        with suppress(AleError, ValueError):  # a guest that babbles loses its network
            async for frame in job:
                for packet in packets.feed(frame.payload):
                    if packet[12:16] == own and (port := self._ports.get(packet[16:20])):
                        await self._deliver(packet, *port)

    async def _deliver(self, packet: bytes, job: Job, turn: asyncio.Lock) -> None:
        async with turn:
            with suppress(OSError):
                await job.write(packet)
