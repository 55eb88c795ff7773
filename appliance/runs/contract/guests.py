"""What a guest agent must do. Each check is a function, and its text is the claim that it tests."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance import limits
from appliance.documents import Toml
from appliance.errors import AleError, GuestError
from appliance.host.pipes import Pipe
from appliance.runs.doctor import Diagnosis
from appliance.taskspec.model import Artifact
from appliance.taskspec.systems import WINDOWS_PYTHON, FileCall, as_interpreted, interpreter
from appliance.vm import forwards
from appliance.vm.guest import Command, Guest
from appliance.vm.payload import Owner, Payload
from guest_agent.accounts import Account
from guest_agent.wire import LOOPBACK, Kind

_SCRIPTS = Toml(Path(__file__).with_name("scripts.toml")).data
_GREETING = "Grüße, 世界"
_PORT = 740
_CLOCK_TOLERANCE_SEC = 5
_START_SEC = 60


@dataclass(frozen=True)
class Subject:
    guest: Guest
    account: Account

    async def run(
        self, argv: list[str], *, as_root: bool = False, stdin: bytes | None = None, **env: str
    ) -> tuple[int, bytes, bytes]:
        said = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}
        home, seconds = self.account.home, self.guest.channel.patience
        env |= {"GREETING": _GREETING, "ALE_WORKDIR": self.guest.system.native(home)}
        command = Command(argv, seconds, "root" if as_root else self.account.name, home, env, stdin)

        def keep(kind: Kind, data: bytes) -> None:
            said[kind] += data[: limits.LISTING_BYTES - len(said[kind])]

        ending = await self.guest.run(command, keep)
        return ending.code, bytes(said[Kind.STDOUT]), bytes(said[Kind.STDERR])

    def script(self, name: str) -> list[str]:
        os = self.guest.system.os
        start = ["bash"] if os == "linux" else [f"{WINDOWS_PYTHON}/python.exe", "-X", "utf8", "-I"]
        return [*start, "-c", _SCRIPTS[name][os]]

    async def on_file(self, call: FileCall, path: str, data: bytes | None = None) -> bytes | None:
        """None if it failed."""
        argv = self.guest.system.file_call(call, self.guest.system.native(path), limits.GIB)
        code, output, _ = await self.run(argv, stdin=data)
        return None if code else output


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise GuestError(f"{what}: {found!r:.300}, not {wanted!r:.100}")


async def commands(subject: Subject) -> None:
    """a command has its variables and its folder, and its status and both outputs come back"""
    said = f"{_GREETING} {subject.account.home.rpartition('/')[2]}".encode()
    expect(await subject.run(subject.script("speak")), (7, said, b"wrong"), "it gave")
    expect((await subject.run(["no-such-program"]))[0], 127, "a missing program gave")


async def streams(subject: Subject) -> None:
    """megabytes of any bytes pass through a command, in order"""
    data = secrets.token_bytes(3 * limits.MIB)
    expect(await subject.run(subject.script("echo"), stdin=data), (0, data, b""), "it gave")


async def deadlines(subject: Subject) -> None:
    """a command that is stopped ends with all that it has started"""
    guest, before = subject.guest, await subject.guest.settle()
    command = Command(
        subject.script("daemon"), _START_SEC, subject.account.name, env={"LINGER": "3600"}
    )
    with guest.start(command) as job:
        await job.next()
        job.kill()
        async for _ in job:
            pass
    expect(await guest.settle(), before, "what still runs is")


async def daemons(subject: Subject) -> None:
    """a command ends though its daemon holds its pipes, and the daemon lives on"""
    before = await subject.guest.settle()
    expect(await subject.run(subject.script("daemon"), LINGER="0"), (0, b"started", b""), "it gave")
    expect(len(await subject.guest.settle()) > len(before), True, "that it is running is")


async def files(subject: Subject) -> None:
    """files go in and come out whole, whatever their names, and replace what was there"""
    guest, folder = subject.guest, f"{subject.account.home}/my tâches 世界"
    owner, text = Owner(subject.account.uid, subject.account.gid), secrets.token_hex(limits.MIB)
    for names in (["old.txt"], ["a b.txt", "deep/er/é.txt", "left.out"]):
        (payload := Payload()).replace(folder)
        payload.add_directory(folder, owner=owner)
        for name in names:
            payload.add_text(f"{folder}/{name}", text, owner=owner)
        await guest.put(payload)
    with TemporaryDirectory() as here:
        rules = [Artifact(folder, ("*.out",)), Artifact(f"{folder}/*.txt")]
        await guest.fetch(rules, Path(here), limits.GIB)
        found = {f.name: f.read_text() == text for f in Path(here, "0").rglob("*") if f.is_file()}
        expect(found, {"a b.txt": True, "é.txt": True}, "these came back, and whole or not")
        expect([f.name for f in Path(here, "1").glob("*")], ["a b.txt"], "a pattern found")


async def tools(subject: Subject) -> None:
    """the agent can write, list, read and remove its own files"""
    folder, data = f"{subject.account.home}/new földer", b"\0\r\n\xff\n"
    await subject.on_file("write", f"{folder}/it's.bin", data)
    expect((await subject.on_file("list", folder) or b"").strip(b"\0"), b"it's.bin", "it lists")
    expect(await subject.on_file("read", f"{folder}/it's.bin"), data, "it reads")
    await subject.on_file("remove_folder", folder)
    expect(await subject.on_file("is_folder", folder), None, "after removing it, a test gives")


async def stages(subject: Subject) -> None:
    """a stage's script runs as root, in each language that the system has"""
    system = subject.guest.system
    for suffix in system.suffixes:
        path, payload = f"{system.root_only}/stage{suffix}", Payload()
        payload.add_directory(system.root_only, 0o700)
        payload.add_text(path, as_interpreted(path, _SCRIPTS["stage"][suffix]))
        await subject.guest.put(payload)
        code, said, _ = await subject.run(interpreter(system.native(path)), as_root=True)
        expect((code, said.decode(errors="replace").strip()), (3, _GREETING), f"{suffix} gave")


async def privileges(subject: Subject) -> None:
    """root's commands are privileged, and the agent's are not"""
    for as_root in (True, False):
        code, *_ = await subject.run(subject.script("is_root"), as_root=as_root)
        expect(not code, as_root, f"whether {'root' if as_root else 'the agent'} is privileged is")


async def secrecy(subject: Subject) -> None:
    """the agent cannot read the folder that graders go in"""
    folder, payload = subject.guest.system.root_only, Payload()
    payload.add_directory(folder, 0o700)
    payload.add_text(f"{folder}/secret", "42")
    await subject.guest.put(payload)
    expect(await subject.on_file("read", f"{folder}/secret"), None, "it reads")


async def connections(subject: Subject) -> None:
    """the host can listen on the loopback and connect to it, and then listen there again"""
    channel, data = subject.guest.channel, secrets.token_bytes(limits.MIB)

    async def answer(pipe: Pipe) -> None:
        await pipe.write((await _all_of(pipe))[::-1])

    for _ in range(2):
        async with (
            forwards.listen(channel, _PORT, answer),
            forwards.connect(channel, LOOPBACK, _PORT) as pipe,
        ):
            await pipe.write(data)
            pipe.write_eof()
            expect(await _all_of(pipe), data[::-1], "the answer is")


async def clock(subject: Subject) -> None:
    """its clock is right"""
    earliest, (_, said, _) = time.time(), await subject.run(subject.script("clock"))
    is_right = earliest - _CLOCK_TOLERANCE_SEC < int(said) < time.time() + _CLOCK_TOLERANCE_SEC
    expect(0 if is_right else round(int(said) - earliest), 0, "the seconds that it is off by are")


async def _all_of(pipe: Pipe) -> bytes:
    whole = bytearray()
    while len(whole) <= limits.MIB and (data := await pipe.read()):
        whole += data
    return bytes(whole)


CHECKS = (
    *(commands, streams, deadlines, daemons, files, tools, stages),
    *(privileges, secrecy, connections, clock),
)


async def diagnose(check: Callable[..., Awaitable[None]], *given: object) -> Diagnosis:
    try:
        await asyncio.wait_for(check(*given), 60 * _START_SEC)
        return Diagnosis(check.__name__, "ok", str(check.__doc__))
    except (AleError, OSError, ValueError) as error:
        return Diagnosis(check.__name__, "problem", f"it is not so that {check.__doc__}: {error}")
