"""Templates: a booted machine of one shape, saved before it has seen any image or task."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from appliance import digests, limits
from appliance.documents import Record, read_record, write_json
from appliance.errors import AleError, GuestError, HostError
from appliance.host.processor import processor
from appliance.host.state import State
from appliance.host.store import changed_since
from appliance.host.threads import in_thread
from appliance.imaging.image import Image
from appliance.vm import definition, disks, microvm, pc
from appliance.vm.assembly import Origin, guest_agent
from appliance.vm.daemon import qemu_identity
from appliance.vm.definition import Shape
from appliance.vm.disks import Disks
from appliance.vm.guest import Command
from appliance.vm.launcher import Launcher
from appliance.vm.loader import resident_agent
from appliance.vm.machine import Machine
from appliance.vm.ram import SealedRam

RECORD = "template.json"
RAM = "ram"
DEVICES = "devices"

_RETRY_SEC = 3600
_CLOCK_TOLERANCE_SEC = 2
_SELF_TEST_DISK_MB = 256
_SELF_TEST = "mkdir /dev/shm/mine /mine && sync && od -An -N16 -tx8 /dev/urandom && date +%s.%N"


class TemplateRecord(Record):
    format: Literal[1] = 1
    shape: Shape
    made_at: float
    self_test_failure: str | None


@dataclass(frozen=True)
class Template:
    key: str
    origin: Origin
    """A fork, or a cold boot if forks do not work on this host."""
    self_test_failure: str | None
    disk: Path | None = None
    """What a warm template has written to its scratch disk."""


class Templates:
    def __init__(self, state: State, launcher: Launcher, boot: Image, base: Image) -> None:
        self._state = state
        self._launcher = launcher
        self._boot = boot
        self._base = base
        self._store = state.store("templates")

    @asynccontextmanager
    async def obtain(self, shape: Shape, patience: float) -> AsyncIterator[Template]:
        origin = Origin(self._boot, shape)
        self._forget_old_failure(key := key_of(origin))
        async with AsyncExitStack() as stack:
            make = partial(self._make, shape, patience)
            folder = await stack.enter_async_context(self._store.obtain(key, make, is_sound))
            if not (failure := read_record(folder / RECORD, TemplateRecord).self_test_failure):
                origin = await stack.enter_async_context(forking(self._state, origin, folder))
            yield Template(key, origin, failure)

    def _forget_old_failure(self, key: str) -> None:
        """Whatever broke a self-test may have passed, so it is tried again now and then."""
        with self._store.lease(key) as folder:
            record = folder and is_sound(folder) and read_record(folder / RECORD, TemplateRecord)
        if record and record.self_test_failure and time.time() - record.made_at > _RETRY_SEC:
            self._store.remove(key)

    async def _make(self, shape: Shape, patience: float, draft: Path) -> None:
        cold = Origin(self._boot, shape)
        # One failure may be an accident, such as a killed QEMU, and cold boots are a high price.
        attempt = partial(self._failure_to_fork, cold, patience, draft)
        if failure := await attempt() and await attempt():
            # Unless a cold boot passes, forking is not what is wrong, and nothing is remembered.
            try:
                await self._probe(cold, patience, machines=1)
            except GuestError as cause:
                raise HostError(f"machines do not work on this host: {cause}") from None
        write_json(
            draft / RECORD,
            TemplateRecord(shape=shape, made_at=time.time(), self_test_failure=failure),
        )

    async def _failure_to_fork(self, cold: Origin, patience: float, draft: Path) -> str | None:
        try:
            await self._capture(cold, patience, draft)
            await self._self_test(cold, patience, draft)
        except AleError as error:
            for file in draft.iterdir():
                file.unlink()
            return str(error) or repr(error)
        return None

    async def _capture(self, cold: Origin, patience: float, draft: Path) -> None:
        origin = recording(self._state, cold, draft)
        async with (
            disks.placeholders(self._state) as placeholders,
            self._launcher.launch(origin, placeholders, patience) as machine,
        ):
            await save(machine, draft)

    async def _self_test(self, cold: Origin, patience: float, draft: Path) -> None:
        async with forking(self._state, cold, draft) as origin:
            drawn = await self._probe(origin, patience, machines=2)
        if len(set(drawn)) < len(drawn):
            raise GuestError("two forks drew the same random numbers")

    async def _probe(self, origin: Origin, patience: float, machines: int) -> list[bytes]:
        """Machines, alive together, each find disk and memory untouched and the clock right."""
        async with disks.blank(self._state, _SELF_TEST_DISK_MB) as blank, AsyncExitStack() as stack:
            launch = partial(self._launcher.launch, origin, pair := Disks.of(self._base, blank))
            return [
                await _draw(await stack.enter_async_context(launch(patience)), pair, patience)
                for _ in range(machines)
            ]


def key_of(cold: Origin) -> str:
    """Saved state fits only the QEMU, the processor and the code that saved it."""
    host = [qemu_identity(), processor().model, processor().flags]
    guest = [cold.shape.model_dump(), cold.boot.record.digest]
    agent, board = (resident_agent(), pc) if cold.boot.record.computer else (guest_agent(), microvm)
    code = [agent.digest(), *(digests.of_file(Path(str(m.__file__))) for m in (definition, board))]
    return digests.hex_of(digests.of_value([host, guest, code]))


def recording(state: State, cold: Origin, draft: Path) -> Origin:
    """A cold boot whose memory is a file of the draft."""
    with (draft / RAM).open("wb") as file:
        file.truncate(cold.shape.memory_mb * limits.MIB)
    return replace(cold, memory="template", ram=state.account.give(draft / RAM))


async def save(machine: Machine, draft: Path) -> None:
    await in_thread(machine.domain.pause)
    await in_thread(machine.domain.save_state, draft / DEVICES)


@asynccontextmanager
async def forking(state: State, cold: Origin, folder: Path) -> AsyncIterator[Origin]:
    with closing(await in_thread(SealedRam, folder / RAM, state.account)) as ram:
        yield replace(cold, memory="fork", ram=ram.path, state=folder / DEVICES)


def is_sound(folder: Path) -> bool:
    try:
        has_files = not read_record(folder / RECORD, TemplateRecord).self_test_failure
        files = {RAM, DEVICES, *(file.name for file in folder.iterdir())}
        return not (has_files and changed_since(folder / RECORD, files))
    except (AleError, OSError):
        return False


async def _draw(machine: Machine, pair: Disks, patience: float) -> bytes:
    output = bytearray()
    earliest = time.time() - _CLOCK_TOLERANCE_SEC
    await machine.wake_on(pair)
    command = Command(["sh", "-c", _SELF_TEST], patience)
    if (await machine.run(command, lambda _, data: output.extend(data))).code:
        raise GuestError(f"a new machine failed its self-test: {output.decode(errors='replace')}")
    random, clock = bytes(output).splitlines()
    if not earliest <= float(clock) <= time.time() + _CLOCK_TOLERANCE_SEC:
        raise GuestError("a new machine has the wrong time")
    return random
