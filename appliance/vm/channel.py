"""The host's end of the channel. Whatever arrives on it may be hostile."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from pydantic import JsonValue, ValidationError

from appliance import limits
from appliance.documents import Record
from appliance.errors import AleError, GuestError, HostError, TaskError
from guest_agent import wire
from guest_agent.wire import Frame, Kind

_PIPE_BYTES = limits.MIB
_MOST_UNACKNOWLEDGED = wire.WINDOW + 2 * _PIPE_BYTES


class Ending(Record):
    code: int
    error: str | None = None
    value: JsonValue = None


class Channel:
    """`patience` is how long the guest may say nothing, though asked, before it counts as gone."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float
    ) -> None:
        self.patience = patience
        self.fault: GuestError | HostError | None = None
        self._writer = writer
        self._jobs: dict[int, Job] = {}
        self._streams = itertools.count(1)
        self._heard = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(reader))

    @contextmanager
    def start(self, operation: str, **arguments: object) -> Iterator["Job"]:
        request = json.dumps({"operation": operation, "arguments": arguments}).encode()
        if len(request) > wire.MAX_PAYLOAD:
            limit = wire.MAX_PAYLOAD // limits.KIB
            raise TaskError(f"a command and its variables are over the limit of {limit} KiB")
        job = Job(self, next(self._streams))
        self._jobs[job.stream] = job
        self.send(Kind.START, job.stream, request)
        try:
            yield job
        finally:
            job.kill()
            del self._jobs[job.stream]

    def send(self, kind: Kind, stream: int, payload: bytes = b"") -> None:
        if self._writer.transport.get_write_buffer_size() > _MOST_UNACKNOWLEDGED:
            self.fail("the guest stopped reading its channel")
        if not self.fault:
            self._writer.write(bytes(Frame(kind, stream, payload)))

    async def ping(self, within: float) -> None:
        """Fail the channel unless the guest says something in time."""
        self._heard.clear()
        self.send(Kind.PING, 0)
        try:
            if not self.fault:
                await asyncio.wait_for(self._heard.wait(), within)
        except TimeoutError:
            self.fail(f"the guest did not answer for {within:g} s")

    def fail(self, reason: str, blame: type[GuestError | HostError] = GuestError) -> AleError:
        """End every job, now and later, with the first fault that the channel had."""
        self.fault = self.fault or blame(reason)
        self._heard.set()
        for job in self._jobs.values():
            job.frames.put_nowait(None)
        return self.fault

    async def close(self) -> None:
        self._writer.transport.abort()
        await self._listener

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        decoder = wire.Decoder()
        try:
            while data := await reader.read(wire.MAX_PAYLOAD):
                self._heard.set()
                for frame in decoder.feed(data):
                    self._deliver(frame)
        except ValueError as error:
            self.fail(f"the guest broke the channel's protocol: {error}")
        except ConnectionError:
            pass
        # A guest cannot close QEMU's socket, even by crashing.
        self.fail("the machine's QEMU process ended unexpectedly", HostError)

    def _deliver(self, frame: Frame) -> None:
        if frame.kind not in (Kind.STDOUT, Kind.STDERR, Kind.END, Kind.PONG):
            raise ValueError(f"only the host sends {frame.kind.name}")
        if (job := self._jobs.get(frame.stream)) and frame.payload:
            job.unacknowledged += len(frame.payload)
            if job.unacknowledged > _MOST_UNACKNOWLEDGED:
                raise ValueError("it sent more than it had credit for")
            job.frames.put_nowait(frame)


class Job:
    """One request in the guest. Iterate over it for its output; `ending` is then set."""

    def __init__(self, channel: Channel, stream: int) -> None:
        self.stream = stream
        self.frames: asyncio.Queue[Frame | None] = asyncio.Queue()
        self.unacknowledged = 0
        self.ending: Ending | None = None
        self._channel = channel
        self._consumed = 0

    def kill(self) -> None:
        """End the job's whole process tree, unless the job has ended by itself."""
        if not self.ending:
            self._channel.send(Kind.KILL, self.stream)

    async def __aiter__(self) -> AsyncIterator[Frame]:
        while not self.ending:
            frame = await self._next()
            if frame.kind is Kind.END:
                self.ending = self._parse(frame.payload)
            else:
                self._acknowledge(len(frame.payload))
                yield frame

    async def _next(self) -> Frame:
        channel = self._channel
        while not (channel.fault and self.frames.empty()):
            try:
                async with asyncio.timeout(channel.patience / 4):
                    if frame := await self.frames.get():
                        return frame
            except TimeoutError:
                await channel.ping(channel.patience)
        raise channel.fault

    def _acknowledge(self, count: int) -> None:
        self._consumed += count
        if self._consumed >= wire.WINDOW // 4:
            self._channel.send(Kind.CREDIT, self.stream, self._consumed.to_bytes(4))
            self.unacknowledged -= self._consumed
            self._consumed = 0

    def _parse(self, payload: bytes) -> Ending:
        try:
            return Ending.model_validate_json(payload)
        except ValidationError:
            raise self._channel.fail("the guest sent a malformed result") from None
