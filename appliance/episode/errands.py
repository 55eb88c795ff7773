"""Small things done in a machine as the agent's account, on behalf of code that is outside it."""

from dataclasses import dataclass, replace

from appliance import limits
from appliance.episode.stages import Stager
from appliance.errors import ErrandError
from appliance.taskspec.systems import FileCall
from appliance.vm.guest import Exit
from appliance.vm.machine import Machine
from guest_agent.wire import Kind

_FILE_SEC = 600


@dataclass(frozen=True)
class Done(Exit):
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Errands:
    stager: Stager

    @property
    def machine(self) -> Machine:
        return self.stager.where.machine

    async def run(
        self, argv: list[str], seconds: float, most_bytes: int, stdin: bytes | None = None
    ) -> Done:
        """Of each stream, what is past `most_bytes` is dropped."""
        if any("\0" in word for word in argv):
            raise ErrandError("a path or a command cannot hold a NUL character")
        if sum(map(len, argv)) > limits.COMMAND_CHARS:
            raise ErrandError("the command is too long")
        said = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}
        # A grader's Python must import nothing from the agent's home, nor from where it starts.
        variables = {"PYTHONNOUSERSITE": "1"}
        command = self.stager.command(argv, self.stager.account.login, "/", variables, seconds)
        ending = await self.machine.run(
            replace(command, stdin=stdin),
            lambda kind, data: said[kind].extend(data[: most_bytes - len(said[kind])]),
        )
        return Done(ending.code, ending.timed_out, *map(bytes, said.values()))

    async def on_file(
        self, call: FileCall, path: str, content: bytes | None = None, most_bytes: int = limits.MIB
    ) -> bytes:
        argv = self.machine.system.file_call(call, path, most_bytes + 1)
        done = await self.run(argv, _FILE_SEC, most_bytes + 1, content)
        if done.code or done.timed_out:
            last = done.stderr[-limits.EXCERPT_BYTES :].decode(errors="replace").strip()
            raise ErrandError(last or "it did not finish")
        if len(done.stdout) > most_bytes:
            raise ErrandError(f"the file is over {most_bytes // limits.MIB} MiB")
        return done.stdout
