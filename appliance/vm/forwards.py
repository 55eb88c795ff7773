"""Connections into and out of a machine, which travel on its channel."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from appliance.errors import AleError, GuestError
from appliance.host.pipes import Pipe
from appliance.vm.channel import Channel, Job
from guest_agent import wire
from guest_agent.wire import Kind

Handler = Callable[[Pipe], Awaitable[None]]


class GuestPipe:
    """A connection's bytes, or a program's input and output."""

    def __init__(
        self, job: Job, on_error_output: Callable[[Kind, bytes], None] | None = None
    ) -> None:
        self._job = job
        self._on_error_output = on_error_output
        self._is_at_end = False

    @property
    def is_abandoned(self) -> bool:
        return self._job.output_has_ended

    async def read(self) -> bytes:
        try:
            while not self._is_at_end and (frame := await self._job.next()):
                if frame.kind is Kind.STDOUT:
                    return frame.payload
                if frame.kind is Kind.STDERR and self._on_error_output:
                    self._on_error_output(frame.kind, frame.payload)
                self._is_at_end = frame.kind is Kind.EOF
        except AleError as error:
            raise ConnectionResetError(str(error)) from None
        return b""

    async def write(self, data: bytes) -> None:
        await self._job.write(data)

    def write_eof(self) -> None:
        self._job.write_eof()

    async def finish(self) -> None:
        """Closing at once would drop what the guest has not yet passed on to its program."""
        self.write_eof()
        with suppress(AleError):
            async for _ in self._job:
                pass


@asynccontextmanager
async def listen(channel: Channel, port: int, handle: Handler) -> AsyncIterator[None]:
    """Hand over each connection to a port of the guest's loopback."""
    async with accepting(channel, handle, "listen", port=port):
        yield


@asynccontextmanager
async def accepting(
    channel: Channel, handle: Handler, operation: str, **arguments: object
) -> AsyncIterator[Job]:
    """A stream on whose behalf the guest starts others. None outlives the block."""
    serving: set[asyncio.Task[None]] = set()

    def accept(job: Job) -> None:
        if len(serving) >= 2 * wire.MAX_STREAMS:  # a handler may outlast its connection
            job.close()
            return
        serving.add(task := asyncio.create_task(handle_one(job)))
        task.add_done_callback(serving.discard)
        task.add_done_callback(lambda _: job.close())

    async def handle_one(job: Job) -> None:
        pipe = GuestPipe(job)
        await handle(pipe)
        await pipe.finish()

    try:
        with channel.start(operation, **arguments) as listener:
            listener.on_accept = accept
            if not await listener.next():
                raise GuestError(f"the guest could not {operation} {arguments}: {listener.error}")
            yield listener
    finally:
        for task in serving:
            task.cancel()
        if serving:
            await asyncio.wait(serving)


@asynccontextmanager
async def connect(channel: Channel, address: str, port: int) -> AsyncIterator[Pipe]:
    """A connection to a server in the guest."""
    with channel.start("connect", address=address, port=port) as job:
        if not await job.next():
            raise ConnectionRefusedError(f"port {port} of the machine: {job.error}")
        yield GuestPipe(job)
