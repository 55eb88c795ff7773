"""What the guest agent does for the host, in a machine of any kind."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError

from appliance import limits
from appliance.errors import GuestError
from appliance.host.pipes import Pipe
from appliance.host.threads import in_thread
from appliance.taskspec.model import Artifact, Restart
from appliance.taskspec.systems import System
from appliance.vm.archive import Receiver
from appliance.vm.channel import Channel, Ending, Job
from appliance.vm.forwards import GuestPipe
from appliance.vm.payload import Payload
from guest_agent.accounts import Account
from guest_agent.wire import Kind

T = TypeVar("T")
OnOutput = Callable[[Kind, bytes], None]

_TRANSFER_PATIENCES = 60
"""A transfer that keeps answering may take this many times as long as a silence."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout_sec: float
    user: str = "root"
    cwd: str = "/"
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes | None = None
    may_gain_privileges: bool = False
    """Through setuid programs and file capabilities, up to those of the task's root."""
    restart: Restart = "no"


@dataclass(frozen=True)
class Exit:
    code: int
    """The exit status, or minus the number of the signal that ended the command."""
    timed_out: bool


def ignore(kind: Kind, data: bytes) -> None:
    pass


class Guest:
    def __init__(self, channel: Channel, system: System) -> None:
        self.channel = channel
        self.system = system
        self.variables = dict(system.variables)
        """What every command has, unless it says otherwise."""

    async def wake(self, **more: object) -> None:
        await self._ask("wake", entropy=secrets.token_hex(64), now=time.time(), **more)

    async def account(self, name_or_uid: str) -> Account | None:
        found = (await self._ask("account", user=name_or_uid)).value
        return _parsed(TypeAdapter(Account | None), found)

    async def run(self, command: Command, on_output: OnOutput = ignore) -> Exit:
        """Wait for the command's own exit. At the deadline its whole process tree is killed."""
        with (
            self.start(command, has_input=command.stdin is not None) as job,
            _feeding(job, None if command.stdin is None else [command.stdin]),
        ):
            timed_out = not await self._follow(job, on_output, command.timeout_sec)
            ending = await self._stop(job, on_output)
        if ending.error:
            raise GuestError(f"cannot run {command.argv[0]} as {command.user}: {ending.error}")
        return Exit(ending.code, timed_out)

    @contextmanager
    def spawn(self, command: Command, on_error_output: OnOutput = ignore) -> Iterator[Pipe]:
        """A program's standard input and output. It lives until the block ends."""
        with self.start(command, has_input=True) as job:
            yield GuestPipe(job, on_error_output)

    def start(self, command: Command, *, has_input: bool = False) -> AbstractContextManager[Job]:
        return self.channel.start(
            "run",
            argv=list(command.argv),
            user=command.user,
            cwd=command.cwd,
            env={**self.variables, **command.env},
            has_input=has_input,
            may_gain_privileges=command.may_gain_privileges,
            restart=command.restart,
        )

    async def read_all(self, job: Job, doing: str) -> bytes:
        """The rest of a job's output."""
        output = bytearray()

        def keep(_: Kind, data: bytes) -> None:
            output.extend(data)
            if len(output) > limits.LISTING_BYTES:
                raise GuestError(f"the guest's answer to {doing} has no end")

        _require_success(await self._finish(job, keep, doing), doing)
        return bytes(output)

    async def put(self, payload: Payload) -> None:
        with TemporaryFile() as tar:
            await in_thread(payload.write_tar, tar)
            tar.seek(0)
            await self.unpack(tar, "/", payload.replaces, payload.executables)

    async def unpack(
        self, tar: BinaryIO, below: str, replace: Sequence[str], executable: Sequence[str] = ()
    ) -> None:
        blocks = iter(partial(tar.read, limits.MIB), b"")
        with (
            self.channel.start(
                "unpack", replace=replace, executable=executable, below=below
            ) as job,
            _feeding(job, blocks),
        ):
            _require_success(await self._finish(job, ignore, "unpack"), "unpack")

    async def make_folders(self, modes: Mapping[str, int]) -> None:
        await self._ask("make_folders", modes=modes)

    async def remove(self, *paths: str) -> None:
        await self._ask("remove", paths=paths)

    async def fetch(self, rules: Sequence[Artifact], folder: Path, most_bytes: int) -> Receiver:
        """Copy files out of the machine into `folder`."""
        wanted = [(rule.source, rule.exclude) for rule in rules]
        any_case = self.system.os == "windows"
        with (
            Receiver(folder, [rule.source for rule in rules], most_bytes, any_case) as receiver,
            self.channel.start("collect", rules=wanted) as job,
        ):

            def receive(kind: Kind, data: bytes) -> None:
                if kind is Kind.STDOUT and not receiver.limit_reached:
                    receiver.feed(data)
                    if receiver.limit_reached:
                        job.kill()

            ending = await self._finish(job, receive, "collect files")
        if not receiver.limit_reached:
            _require_success(ending, "collect files")
        return receiver

    async def settle(self) -> list[str]:
        """Have the guest flush its disk. Returns what is alive only in its memory."""
        return _parsed(TypeAdapter(list[str]), (await self._ask("settle")).value)

    async def _ask(self, operation: str, **arguments: object) -> Ending:
        with self.channel.start(operation, **arguments) as job:
            return _require_success(await self._finish(job, ignore, operation), operation)

    async def _finish(self, job: Job, on_output: OnOutput, doing: str) -> Ending:
        allowed = self.channel.patience * _TRANSFER_PATIENCES
        if not (ending := await self._follow(job, on_output, allowed)):
            raise GuestError(f"the guest could not {doing} within {allowed:g} s")
        return ending

    async def _stop(self, job: Job, on_output: OnOutput) -> Ending:
        job.kill()
        if not (ending := await self._follow(job, on_output, self.channel.patience)):
            raise self.channel.fail("the guest did not stop a command that was past its deadline")
        return ending

    async def _follow(self, job: Job, on_output: OnOutput, seconds: float) -> Ending | None:
        """The job's ending, or None if it has not ended in time."""
        try:
            async with self.channel.timers.timeout(seconds):
                async for frame in job:
                    on_output(frame.kind, frame.payload)
        except TimeoutError:
            pass
        except GuestError:
            await self._clear_the_host()
            raise
        return job.ending

    async def _clear_the_host(self) -> None:
        """Raise if a guest's silence is the host's doing."""


@contextmanager
def _feeding(job: Job, blocks: Iterable[bytes] | None) -> Iterator[None]:
    async def feed() -> None:
        if blocks is not None:
            with suppress(OSError):  # a program need not read its input
                for block in blocks:
                    await job.write(block)
                job.write_eof()

    feeder = asyncio.create_task(feed())
    try:
        yield
    finally:
        feeder.cancel()


def _parsed(form: TypeAdapter[T], value: object) -> T:
    try:
        return form.validate_python(value)
    except ValidationError:
        raise GuestError("the guest sent a malformed answer") from None


def _require_success(ending: Ending, doing: str) -> Ending:
    if ending.error or ending.code:
        cause = ending.error or f"its process ended with status {ending.code}"
        raise GuestError(f"the guest could not {doing}: {cause}")
    return ending
