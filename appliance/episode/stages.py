"""Run a stage's command: its variables, its deadline and its logs."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import BinaryIO

from appliance import limits
from appliance.episode.episode import Episode
from appliance.episode.provision import TaskMachine
from appliance.network.egress import Egress
from appliance.records.runlock import AgentAccount
from appliance.vm.guest import Command, Exit
from guest_agent.wire import Kind


@dataclass(frozen=True)
class StageExit(Exit):
    deadline_sec: float
    last_output: str

    @property
    def succeeded(self) -> bool:
        return not (self.code or self.timed_out)

    def explain(self, what: str) -> str:
        if self.timed_out:
            how = f"was stopped at its deadline of {self.deadline_sec:g} s"
        elif self.code < 0:
            how = f"was killed by signal {-self.code}"
        else:
            how = f"exited with status {self.code}"
        return f"{what} {how}" + (f":\n{self.last_output}" if self.last_output else "")


@dataclass(frozen=True)
class Stager:
    """Runs stages in one machine."""

    episode: Episode
    where: TaskMachine
    account: AgentAccount
    egress: Egress | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Variables that the image and the task may replace."""
    overrides: Mapping[str, str] = field(default_factory=dict)

    def command(
        self, argv: Sequence[str], user: str, cwd: str, variables: Mapping[str, str], seconds: float
    ) -> Command:
        may_gain = self.episode.task.form in self.episode.engine.policy.rules.agent.root
        may_gain &= bool(self.account.sudo or self.where.blueprint.environment.container)
        return Command(argv, seconds, user, cwd, self.environment(variables), None, may_gain)

    async def run(
        self,
        log: str,
        argv: Sequence[str],
        *,
        user: str,
        cwd: str,
        variables: Mapping[str, str],
        deadline_sec: float,
    ) -> StageExit:
        command = self.command(argv, user, cwd, variables, deadline_sec)
        with StageLog(self.episode, log) as output:
            ending = await self.execute(command, output)
        return StageExit(ending.code, ending.timed_out, deadline_sec, output.last)

    async def execute(self, command: Command, log: "StageLog") -> Exit:
        events, started, ending = self.episode.events, time.monotonic(), None
        where = {"user": command.user, "cwd": command.cwd, "log": f"logs/{log.name}"}
        events.record("command_started", argv=list(command.argv), **where)
        try:
            ending = await self.where.machine.run(command, log.write)
        finally:
            events.record(
                "command_finished",
                exit_code=ending.code if ending else None,
                timed_out=bool(ending and ending.timed_out),
                duration_ms=round(1000 * (time.monotonic() - started)),
                truncated=log.truncated,
            )
        return ending

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Those of ours that hold a path are written as the machine's system writes one."""
        blueprint, native = self.where.blueprint, self.where.machine.system.native
        merged = {
            **self.defaults,
            **blueprint.image.record.config.env,
            **blueprint.environment.variables,
            **variables,
            **self.overrides,
            "ALE_EPISODE_ID": self.episode.id,
            "ALE_AGENT_USER": self.account.user,
            "ALE_HOME": self.account.home,
            "ALE_WORKDIR": self.account.workdir,
            "ALE_TIME_FACTOR": f"{self.episode.time_factor:g}",
        }
        return {
            name: native(value) if name.startswith("ALE_") and value.startswith("/") else value
            for name, value in merged.items()
        }


class StageLog(ExitStack):
    """`logs/<name>.stdout` and `.stderr` keep the start of each stream, and memory the end."""

    def __init__(self, episode: Episode, name: str) -> None:
        super().__init__()
        self.name = name
        self.truncated = False
        self._events = episode.events
        self._limit = episode.engine.policy.rules.output.log_mb * limits.MIB
        self._last = b""
        self._files: dict[Kind, BinaryIO] = {
            kind: self.enter_context(episode.file(f"logs/{name}.{kind.name.lower()}").open("ab", 0))
            for kind in (Kind.STDOUT, Kind.STDERR)
        }

    @property
    def sizes(self) -> dict[str, int]:
        return {kind.name.lower(): file.tell() for kind, file in self._files.items()}

    @property
    def last(self) -> str:
        return self._last.decode(errors="replace").strip()

    def write(self, kind: Kind, data: bytes) -> None:
        self._last = (self._last + data)[-limits.EXCERPT_BYTES :]
        self._events.announce("output", data=data)
        file = self._files[kind]
        if (room := self._limit - file.tell()) >= 0:
            file.write(data[:room])
            if len(data) > room:
                file.write(b"\n[the rest is over the policy's output.log_mb and was dropped]\n")
                self.truncated = True
