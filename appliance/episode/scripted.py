"""An ALE-V1 task's own code. It runs in a machine of its own, and calls on the agent's."""

import json
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pydantic import JsonValue, TypeAdapter, ValidationError

from appliance import limits, shipped
from appliance.documents import Record
from appliance.episode.blueprints import build_blueprint
from appliance.episode.errands import Errands
from appliance.episode.provision import provision
from appliance.episode.scripted_session import Call, DesktopSession, Variant
from appliance.episode.stages import StageLog, Stager
from appliance.errors import ErrandError, GraderError, TaskError
from appliance.host.pipes import Pipe
from appliance.host.threads import in_thread
from appliance.vm.guest import Command
from appliance.vm.payload import Payload

Hook = Literal["start", "evaluate"]

_DRIVER = "/opt/ale/v1/driver.py"


class _Loaded(Record):
    loaded: Variant


class _Ended(Record):
    result: JsonValue


class _Failed(Record):
    failure: str


_MESSAGE: TypeAdapter[_Loaded | _Ended | _Failed | Call] = TypeAdapter(
    _Loaded | _Ended | _Failed | Call
)


class Driver:
    """Each message is a line of JSON, and then as many bytes as its `size` says."""

    def __init__(self, pipe: Pipe, log: StageLog) -> None:
        self._pipe = pipe
        self._log = log
        self._unread = bytearray()

    async def loaded(self) -> Variant:
        if not isinstance(message := await self._receive(), _Loaded):
            raise GraderError("the task's code spoke out of turn")
        return message.loaded

    async def serve(self, session: DesktopSession) -> JsonValue:
        """Let the hook run. Returns what it did."""
        await self._send({})
        while isinstance(call := await self._receive(), Call):
            try:
                value, data = await session.answer(call, await self._take(call.size))
                await self._send({"value": value}, data)
            except ErrandError as error:
                await self._send({"error": str(error)})
        return call.result if isinstance(call, _Ended) else None

    async def _receive(self) -> _Loaded | _Ended | Call:
        while (end := self._unread.find(b"\n")) < 0 and len(self._unread) < limits.DOCUMENT_BYTES:
            await self._fill()
        try:
            message = _MESSAGE.validate_json(await self._take(end + 1))
        except ValidationError as error:
            raise GraderError(f"the task's code made no sense: {error!s:.500}") from None
        if isinstance(message, _Failed):
            raise GraderError(message.failure[-limits.EXCERPT_BYTES :])
        return message

    async def _take(self, count: int) -> bytes:
        while len(self._unread) < count:
            await self._fill()
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken

    async def _fill(self) -> None:
        if not (data := await self._pipe.read()):
            raise GraderError(f"the task's code ended early:\n{self._log.last}")
        self._unread += data

    async def _send(self, message: dict[str, object], data: bytes = b"") -> None:
        await self._pipe.write(json.dumps(message | {"size": len(data)}).encode() + b"\n" + data)


@asynccontextmanager
async def running(
    stager: Stager, hook: Hook, role: str, seconds: float
) -> AsyncIterator[tuple[Driver, DesktopSession]]:
    """Its `load` has run, and the episode has the instruction. Raises GraderError."""
    episode, tests = stager.episode, stager.episode.step.grading.tests
    script = episode.task.script
    assert script
    blueprint = await build_blueprint(episode, script.machine)
    where = await provision(episode, f"{role}-code", blueprint)
    try:
        payload = Payload()
        payload.add_tree(tests.folder, tests.files)
        payload.add_copy(_DRIVER, shipped.V1_DRIVER, 0o644)
        await where.machine.put(payload)
        argv = ["python3", _DRIVER, tests.entry, str(script.variant), hook]
        command = Command(
            argv, math.inf, cwd=f"{tests.folder}/..", env=blueprint.image.record.config.env
        )
        with StageLog(episode, role) as log, where.machine.spawn(command, log.write) as pipe:
            async with stager.where.machine.channel.timers.timeout(seconds):
                variant = await (driver := Driver(pipe, log)).loaded()
                if variant.os and variant.os != stager.where.machine.system.os:
                    raise GraderError(
                        f"its code is for {variant.os}, and its card's vm.snapshot is not"
                    )
                episode.instruct(variant.description)
                yield driver, DesktopSession(Errands(stager), script, variant)
    except TimeoutError:
        raise GraderError(
            f"the task's {hook} was stopped at its deadline of {seconds:g} s"
        ) from None
    except ConnectionError as error:
        await in_thread(where.machine.domain.require_running)
        raise GraderError(f"the machine of the task's code failed: {error}") from None
    finally:
        await where.release()


async def start(stager: Stager, log: str) -> None:
    """Stage the variant's data, but for its reference, and run the task's `start`."""
    episode = stager.episode
    seconds = episode.deadline("setup", episode.engine.policy.rules.time.setup_sec)
    try:
        async with running(stager, "start", log, seconds) as (driver, session):
            await session.stage_inputs()
            await driver.serve(session)
    except GraderError as error:
        raise TaskError(str(error)) from None
