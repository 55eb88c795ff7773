"""A running machine, as the phases of an episode use it."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from appliance import limits
from appliance.errors import GuestError
from appliance.host.pipes import Pipe
from appliance.host.threads import in_thread
from appliance.taskspec.model import Artifact, Restart
from appliance.vm import payload as drive
from appliance.vm.archive import Receiver
from appliance.vm.channel import Channel, Ending, Job
from appliance.vm.definition import Hardware
from appliance.vm.disks import Disks
from appliance.vm.domain import Domain
from appliance.vm.forwards import GuestPipe
from appliance.vm.payload import Payload
from appliance.vm.screen import Screen
from guest_agent.accounts import Account
from guest_agent.wire import Kind

T = TypeVar("T")
OnOutput = Callable[[Kind, bytes], None]

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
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
class Persona:
    """What a machine is told about itself when it wakes."""

    hostname: str = "ale"
    files: Mapping[str, str] = field(
        default_factory=lambda: {"/etc/hosts": "127.0.0.1 localhost ale\n::1 localhost\n"}
    )
    """Written if its disk is new."""
    cpu_share: float | None = None


PLAIN = Persona()


@dataclass(frozen=True)
class Exit:
    code: int
    """The exit status, or minus the number of the signal that ended the command."""
    timed_out: bool


def _ignore(kind: Kind, data: bytes) -> None:
    pass


class Machine:
    def __init__(self, domain: Domain, hardware: Hardware, channel: Channel) -> None:
        self.domain = domain
        self.hardware = hardware
        self.channel = channel
        self.screen = Screen(domain)

    async def pause(self) -> None:
        """Its deadlines stop with it."""
        self.channel.timers.hold()
        await in_thread(self.domain.pause)

    async def resume(self) -> None:
        try:
            await in_thread(self.domain.resume)
        finally:
            self.channel.timers.release()

    async def wake(self, disks: Disks, persona: Persona = PLAIN) -> None:
        fresh = {"entropy": secrets.token_hex(64), "now": time.time()}
        await self._ask("wake", **fresh, layers=disks.layers, **asdict(persona))

    async def partition(
        self,
        kept: Sequence[str],
        emptied: Sequence[str],
        files: Sequence[str],
        *,
        is_hidden: bool = True,
    ) -> None:
        """Hide all that follows, and these paths, from the processes that are running now.

        The `kept` folders start as the image has them. Unless it `is_hidden`, what follows is only
        told apart from those processes.
        """
        await self._ask("partition", kept=kept, emptied=emptied, files=files, is_hidden=is_hidden)

    async def account(self, name_or_uid: str) -> Account | None:
        found = (await self._ask("account", user=name_or_uid)).value
        return _parsed(TypeAdapter(Account | None), found)

    async def run(self, command: Command, on_output: OnOutput = _ignore) -> Exit:
        """Wait for the command's own exit. At the deadline its whole process tree is killed."""
        with (
            self.start(command, has_input=command.stdin is not None) as job,
            _feeding(job, command.stdin),
        ):
            timed_out = not await self._follow(job, on_output, command.timeout_sec)
            ending = await self._stop(job, on_output)
        if ending.error:
            raise GuestError(f"cannot run {command.argv[0]} as {command.user}: {ending.error}")
        return Exit(ending.code, timed_out)

    @contextmanager
    def spawn(self, command: Command, on_error_output: OnOutput = _ignore) -> Iterator[Pipe]:
        """A program's standard input and output. It lives until the block ends."""
        with self.start(command, has_input=True) as job:
            yield GuestPipe(job, on_error_output)

    def start(self, command: Command, *, has_input: bool = False) -> AbstractContextManager[Job]:
        return self.channel.start(
            "run",
            argv=list(command.argv),
            user=command.user,
            cwd=command.cwd,
            env={"PATH": _DEFAULT_PATH, **command.env},
            has_input=has_input,
            may_gain_privileges=command.may_gain_privileges,
            restart=command.restart,
        )

    async def await_rest(self, idle_sec: float, argv: Sequence[str], most_sec: float) -> None:
        """Wait until a process has these arguments, or the machine has been idle for a while."""
        with self.channel.start("await_rest", seconds=idle_sec, argv=argv) as job:
            await self._follow(job, _ignore, most_sec)

    async def begin_agent(self) -> None:
        await self._ask("begin")

    async def read_all(self, job: Job, doing: str) -> bytes:
        """The rest of a job's output."""
        output = bytearray()

        def keep(_: Kind, data: bytes) -> None:
            output.extend(data)
            if len(output) > limits.LISTING_BYTES:
                raise GuestError(f"the guest's answer to {doing} has no end")

        _require_success(await self._finish(job, keep, doing), doing)
        return bytes(output)

    async def mount_bundle(self) -> None:
        await self._ask("mount_bundle")

    async def put(self, payload: Payload) -> None:
        """Insert the payload's ISO, unpack it, and eject it."""
        try:
            await in_thread(drive.insert, payload, self.hardware.payload)
            await self._ask("unpack")
        finally:
            drive.blank(self.hardware.payload)

    async def make_folders(self, modes: Mapping[str, int]) -> None:
        await self._ask("make_folders", modes=modes)

    async def remove(self, *paths: str) -> None:
        await self._ask("remove", paths=paths)

    async def fetch(self, rules: Sequence[Artifact], folder: Path, most_bytes: int) -> Receiver:
        """Copy files out of the machine into `folder`."""
        wanted = [(rule.source, rule.exclude) for rule in rules]
        with (
            Receiver(folder, [rule.source for rule in rules], most_bytes) as receiver,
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

    async def snapshot(self, disk: Path, memory: Path | None) -> None:
        """Freeze the machine's state as it is now, whether or not the guest cooperates."""

        def take() -> None:
            self.domain.pause()
            self.domain.freeze_disk()
            os.link(self.hardware.scratch, disk)
            if memory:
                self.domain.save_state(memory)
            self.domain.resume()

        await in_thread(take)

    async def _ask(self, operation: str, **arguments: object) -> Ending:
        with self.channel.start(operation, **arguments) as job:
            return _require_success(await self._finish(job, _ignore, operation), operation)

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
            await in_thread(self.domain.require_running)
            raise
        return job.ending


@contextmanager
def _feeding(job: Job, data: bytes | None) -> Iterator[None]:
    async def feed() -> None:
        if data is not None:
            with suppress(OSError):  # a program need not read its input
                await job.write(data)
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
