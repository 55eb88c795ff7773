"""The host's end of the channel. Whatever arrives on it may be hostile."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

from pydantic import JsonValue, ValidationError

from appliance import limits
from appliance.documents import Record
from appliance.errors import AleError, GuestError, HostError, TaskError
from appliance.host.timers import Timers
from guest_agent import wire
from guest_agent.wire import Frame, Kind

_INPUT_BLOCK = 128 * limits.KIB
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
        self.timers = Timers()
        self.fault: GuestError | HostError | None = None
        self._writer = writer
        self.jobs: dict[int, Job] = {}
        self._streams = itertools.count(1)
        self._heard = asyncio.Event()
        self._sending = asyncio.Lock()
        self._listener = asyncio.create_task(self._listen(reader))

    @contextmanager
    def start(self, operation: str, **arguments: object) -> Iterator["Job"]:
        request = json.dumps({"operation": operation, "arguments": arguments}).encode()
        if len(request) > wire.MAX_PAYLOAD:
            limit = wire.MAX_PAYLOAD // limits.KIB
            raise TaskError(f"a command and its variables are over the limit of {limit} KiB")
        job = Job(self, next(self._streams))
        self.send(Kind.START, job.stream, request)
        try:
            yield job
        finally:
            job.close()

    def send(self, kind: Kind, stream: int, payload: bytes = b"") -> None:
        if self._writer.transport.get_write_buffer_size() > _MOST_UNACKNOWLEDGED:
            self.fail("the guest stopped reading its channel")
        if not self.fault:
            self._writer.write(bytes(Frame(kind, stream, payload)))

    async def send_in_turn(self, kind: Kind, stream: int, payload: bytes) -> None:
        """For bulk data, which must wait for the guest to read what went before."""
        async with self._sending:
            await self._writer.drain()
            self.send(kind, stream, payload)

    async def ping(self, within: float) -> None:
        """Fail the channel unless the guest says something in time."""
        self._heard.clear()
        self.send(Kind.PING, 0)
        try:
            if not self.fault:
                async with self.timers.timeout(within):
                    await self._heard.wait()
        except TimeoutError:
            self.fail(f"the guest did not answer for {within:g} s")

    def fail(self, reason: str, blame: type[GuestError | HostError] = GuestError) -> AleError:
        """End every job, now and later, with the first fault that the channel had."""
        self.fault = self.fault or blame(reason)
        self._heard.set()
        for job in self.jobs.values():
            job.interrupt()
        return self.fault

    async def close(self) -> None:
        self._writer.transport.abort()
        await self._listener

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        decoder = wire.Decoder()
        try:
            while data := await reader.read(wire.MAX_PAYLOAD):
                self._heard.set()
                if data.startswith(wire.LOADER):
                    self.fail("the machine restarted")
                for frame in decoder.feed(data):
                    self._deliver(frame)
        except ValueError as error:
            self.fail(f"the guest broke the channel's protocol: {error}")
        except ConnectionError:
            pass
        # A guest cannot close QEMU's socket, even by crashing.
        self.fail("the machine's QEMU process ended unexpectedly", HostError)

    def _deliver(self, frame: Frame) -> None:
        if frame.kind in (Kind.START, Kind.KILL, Kind.PING, Kind.STDIN, Kind.DETACH):
            raise ValueError(f"only the host sends {frame.kind.name}")
        if frame.kind is Kind.ACCEPT:
            self._accept(frame.stream, self.jobs.get(int.from_bytes(frame.payload)))
        elif job := self.jobs.get(frame.stream):
            job.receive(frame)

    def _accept(self, stream: int, listener: "Job | None") -> None:
        if stream < wire.FIRST_ACCEPTED or stream in self.jobs:
            raise ValueError(f"stream {stream} is not the guest's to start")
        if listener and listener.on_accept:
            listener.on_accept(Job(self, stream))
        else:
            self.send(Kind.KILL, stream)


class Job:
    """One stream in the guest. Iterate over it for its output; `ending` is then set."""

    def __init__(self, channel: Channel, stream: int) -> None:
        channel.jobs[stream] = self
        self.stream = stream
        self.unacknowledged = 0
        self.ending: Ending | None = None
        self.output_has_ended = False
        self.on_accept: Callable[[Job], None] | None = None
        self._channel = channel
        self._frames: asyncio.Queue[Frame | None] = asyncio.Queue()
        self._signals: set[Kind] = set()
        self._consumed = 0
        self._credit = wire.INPUT_WINDOW
        self._credited = asyncio.Event()

    @property
    def error(self) -> str | None:
        return self.ending.error if self.ending else None

    def receive(self, frame: Frame) -> None:
        """Raises ValueError if the guest had no right to send it."""
        if frame.kind is Kind.CREDIT:
            self._credit = min(wire.INPUT_WINDOW, self._credit + int.from_bytes(frame.payload))
        elif frame.kind in (Kind.STDOUT, Kind.STDERR):
            self.unacknowledged += len(frame.payload)
            if self.unacknowledged > _MOST_UNACKNOWLEDGED:
                raise ValueError("it sent more than it had credit for")
            if frame.payload:
                self._frames.put_nowait(frame)
        elif frame.kind not in self._signals:
            self._signals.add(frame.kind)
            self.output_has_ended |= frame.kind in (Kind.EOF, Kind.END)
            self._frames.put_nowait(frame)
        self._credited.set()

    def interrupt(self) -> None:
        """Wake whatever waits on this job, to find the channel's fault."""
        self._frames.put_nowait(None)
        self._credited.set()

    def kill(self) -> None:
        """End the job's whole process tree, unless the job has ended by itself."""
        if Kind.END not in self._signals:
            self._channel.send(Kind.KILL, self.stream)

    def detach(self) -> None:
        """End the stream, and leave its processes running."""
        self._channel.send(Kind.DETACH, self.stream)

    def close(self) -> None:
        self.kill()
        del self._channel.jobs[self.stream]

    async def write(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            if self._channel.fault or Kind.END in self._signals:
                raise BrokenPipeError("the guest's end is closed")
            if not self._credit:
                self._credited.clear()
                await self._credited.wait()
                continue
            block = data[at : at + min(self._credit, _INPUT_BLOCK)]
            self._credit -= len(block)
            at += len(block)
            await self._channel.send_in_turn(Kind.STDIN, self.stream, block)

    def write_eof(self) -> None:
        self._channel.send(Kind.EOF, self.stream)

    async def __aiter__(self) -> AsyncIterator[Frame]:
        while frame := await self.next():
            if frame.kind in (Kind.STDOUT, Kind.STDERR):
                yield frame

    async def next(self) -> Frame | None:
        """None once the job has ended."""
        if self.ending:
            return None
        frame = await self._wait()
        if frame.kind is Kind.END:
            self.ending = self._parse(frame.payload)
            return None
        self._acknowledge(len(frame.payload))
        return frame

    async def _wait(self) -> Frame:
        channel = self._channel
        while not (channel.fault and self._frames.empty()):
            try:
                async with channel.timers.timeout(channel.patience / 4):
                    if frame := await self._frames.get():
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
