"""What a harness can do during the agent's turn. `harnesses.base.Session` explains each call."""

import math
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from appliance import limits
from appliance.episode.addresses import names_of
from appliance.episode.errands import Errands
from appliance.episode.stages import StageLog, Stager
from appliance.harnesses.base import FOLDER, Brief, ModelAccess, Output
from appliance.host.pipes import Pipe
from appliance.network.gateway.clock import Clock
from appliance.records.dialogue import Reply, Tool, ToolCall, ToolResult
from appliance.records.trajectory import Trajectory
from appliance.vm import forwards
from appliance.vm.guest import Command, Exit
from appliance.vm.payload import Owner, Payload
from guest_agent.wire import LOOPBACK, Kind

if TYPE_CHECKING:
    from appliance.network.gateway.conversation import Conversation
    from appliance.network.gateway.gateway import Gateway

_MACHINE_ITSELF = {"localhost": LOOPBACK, "ale": LOOPBACK, "0.0.0.0": LOOPBACK}
_MACHINE_ITSELF |= {address: address for address in (LOOPBACK, "::1")}


class AgentSession:
    model: ModelAccess
    gateway: "Gateway | None" = None

    def __init__(self, stager: Stager, clock: Clock, log: StageLog, trajectory: Trajectory) -> None:
        self.task = Brief.of(
            stager.episode.task, stager.episode.step, stager.where.blueprint.has_desktop
        )
        self.machine = stager.where.machine
        self.account = stager.account
        self.has_begun = False
        self.last: Exit | None = None
        self.on_file = Errands(stager).on_file
        self._stager = stager
        self._clock = clock
        self._log = log
        self._trajectory = trajectory

    async def put(self, files: Mapping[str, str]) -> None:
        payload, owner = Payload(), Owner(self.account.uid, self.account.gid)
        payload.replace(FOLDER)
        for name, text in files.items():
            if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
                raise ValueError(f"{name} is not a name below {FOLDER}")
            for parent in reversed(path.parents):
                payload.add_directory(str(FOLDER / parent), owner=owner)
            payload.add_text(str(FOLDER / path), text, owner=owner)
        await self.machine.put(payload)

    async def run(
        self,
        argv: Sequence[str],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
    ) -> Exit:
        self._begin()
        command = self._command(argv, cwd or self.account.workdir, env or {})
        command = replace(command, stdin=None if stdin is None else stdin.encode())
        if not self.gateway:  # with no model, what was run is all that a trajectory can tell
            call = ToolCall("", "run", {"command": shlex.join(argv)})
            self._trajectory.replied(Reply(tool_calls=[call]))
        self.last = ending = await self._stager.execute(command, self._log)
        if not self.gateway:
            self._trajectory.heard([ToolResult("", "run", [self._log.last], bool(ending.code))])
        return ending

    async def shell(
        self,
        script: str,
        timeout_sec: float = 600,
        stdin: bytes | None = None,
        most_bytes: int = 32_000,
    ) -> Output:
        self._begin()
        if "\0" in script:
            return Output(2, False, b"a command cannot hold a NUL character", 0)
        system = self.machine.system
        if len(script.encode()) > limits.COMMAND_CHARS:
            if stdin is not None or system.os == "windows":
                return Output(2, False, b"the command is too long", 0)
            script, stdin = 'eval "$(cat)"', script.encode()
        command = replace(self._command(system.shell(script)), timeout_sec=timeout_sec, stdin=stdin)
        ends = _Ends(most_bytes)

        def keep(kind: Kind, data: bytes) -> None:
            self._log.write(kind, data)
            ends.add(data)

        self._mark("tool_started")
        ending = await self.machine.run(command, keep)
        self._mark("tool_finished")
        return Output(ending.code, ending.timed_out, ends.data, ends.omitted)

    def spawn(self, argv: Sequence[str]) -> AbstractContextManager[Pipe]:
        return self.machine.spawn(self._command(argv, self.account.workdir), self._log.write)

    @asynccontextmanager
    async def connect(self, host: str, port: int) -> AsyncIterator[Pipe]:
        places = {name: (self.machine, address) for name, address in _MACHINE_ITSELF.items()}
        for member in self._stager.where.members.values():
            if (environment := member.blueprint.environment).container:
                names = map(str.lower, (*names_of(environment), member.address))
                places |= dict.fromkeys(names, (member.machine, member.address))
        if place := places.get(host):
            async with forwards.connect(place[0].channel, place[1], port) as pipe:
                yield pipe
        else:
            assert self._stager.egress
            async with self._stager.egress.open(host, port) as line:
                yield line.pipe

    def converse(self, system: str = "", tools: Sequence[Tool] = ()) -> "Conversation":
        from appliance.network.gateway.conversation import Conversation

        if not self.gateway:
            raise TypeError("a harness with no dialects has no model")
        self._begin()
        return Conversation(self.gateway, self.model.effort, system, tools)

    def _command(
        self, argv: Sequence[str], cwd: str = "/", env: Mapping[str, str] | None = None
    ) -> Command:
        return self._stager.command(argv, self.account.login, cwd, env or {}, math.inf)

    def _mark(self, kind: str) -> None:
        """Where the logs stand, so that a watcher can follow one command's output."""
        if not (trace := self._stager.episode.events.execution).is_full:
            trace.record(kind, **self._log.sizes)

    def _begin(self) -> None:
        """Staging a harness's files is not the agent's time."""
        if not self.has_begun:
            self.has_begun = True
            self._clock.restart()


class _Ends:
    """The start and the end of an output of any length."""

    def __init__(self, most_bytes: int) -> None:
        self.omitted = 0
        self._most = most_bytes
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._most) > 0:
            del self._kept[self._most // 2 : self._most // 2 + excess]
            self.omitted += excess

    @property
    def data(self) -> bytes:
        gap = f"\n[{self.omitted} bytes left out]\n".encode() if self.omitted else b""
        return bytes(self._kept[: self._most // 2] + gap + self._kept[self._most // 2 :])
