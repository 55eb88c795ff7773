"""The session that an ALE-V1 task's code is given, and the data that such a task has."""

import posixpath
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from appliance import limits
from appliance.documents import Record
from appliance.episode.errands import Errands
from appliance.errors import ErrandError, RefusedError
from appliance.taskspec.model import Script
from appliance.taskspec.systems import FileCall
from appliance.vm.payload import Owner, Payload

_MOST_BYTES = 512 * limits.MIB
_MOST_OUTPUT = 16 * limits.MIB
_COMMAND_SEC = 600
_REFERENCE = "reference"


class Variant(Record):
    """What the task's `load` says."""

    description: Annotated[str, Field(min_length=1)]
    name: Annotated[str, Field(pattern=r"^[^/\\\x00.][^/\\\x00]*$")]
    os: str | None
    needs_data: bool


class Call(Record):
    call: FileCall | Literal["run"]
    argument: str
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    size: Annotated[int, Field(ge=0, le=_MOST_BYTES)] = 0


class DesktopSession:
    """The reference is read from the host, and enters the machine only if a command may need it."""

    def __init__(self, errands: Errands, script: Script, variant: Variant) -> None:
        self._errands = errands
        self._system = errands.machine.system
        self._home = f"{script.home}/{variant.name}"
        self._data = script.data.under(variant.name)
        self._is_offered = self._is_staged = False
        self.reference = f"{self._home}/{_REFERENCE}"
        if variant.needs_data and not self._data:
            folder = "/".join(self._home.split("/")[-3:])
            raise RefusedError(
                f"its data, {folder}, is not in the folder that v1.data of settings.toml names"
            )

    async def stage_inputs(self) -> None:
        account, payload = self._errands.stager.account, Payload()
        owner = Owner(account.uid, account.gid)
        payload.add_tree(self._home, self._data.without(_REFERENCE, "output"), owner)
        payload.add_directory(f"{self._home}/output", owner=owner)
        await self._errands.machine.put(payload)

    def offer_reference(self) -> None:
        self._is_offered = True

    async def answer(self, call: Call, content: bytes) -> tuple[JsonValue, bytes]:
        if call.call == "run":
            await self._stage_reference()
            return await self._run(call), b""
        if (name := self._in_reference(call.argument)) and not self._is_staged:
            if call.call in ("read", "is_file", "is_folder", "list"):
                return self._from_the_host(call.call, name)
            await self._stage_reference()
        try:
            given = content if call.call == "write" else None
            data = await self._errands.on_file(call.call, call.argument, given, _MOST_BYTES)
        except ErrandError:
            if call.call in ("is_file", "is_folder"):
                return False, b""
            raise
        if call.call == "list":
            return [name for name in data.decode(errors="replace").split("\0") if name], b""
        return True, data

    async def _run(self, call: Call) -> JsonValue:
        seconds = (call.timeout or _COMMAND_SEC) * self._errands.stager.episode.time_factor
        argv = self._system.command_line(call.argument)
        done = await self._errands.run(argv, seconds, _MOST_OUTPUT)
        if done.timed_out:
            raise ErrandError(f"the command did not finish in {seconds:g} s")
        out, err = (each.decode(errors="replace") for each in (done.stdout, done.stderr))
        return {"stdout": out, "stderr": err, "return_code": done.code}

    def _in_reference(self, written: str) -> str | None:
        """Its name among the data. Windows takes no notice of letter case."""
        fold = str.lower if self._system.os == "windows" else str
        path = fold(posixpath.normpath(self._system.portable(written)))
        if not (self._is_offered and f"{path}/".startswith(fold(f"{self.reference}/"))):
            return None
        name = path[len(self._home) + 1 :]
        return (
            name if name in self._data else next((n for n in self._data if fold(n) == name), name)
        )

    def _from_the_host(self, call: FileCall, name: str) -> tuple[JsonValue, bytes]:
        entry = self._data.get(name)
        if call in ("is_file", "is_folder"):
            return bool(entry and (entry.is_file if call == "is_file" else entry.is_dir)), b""
        if entry and entry.is_dir and call == "list":
            return [each for each in self._data.under(name) if "/" not in each], b""
        if entry and entry.is_file and call == "read" and entry.status.st_size <= _MOST_BYTES:
            with entry.open() as file:
                return True, file.read()
        raise ErrandError(f"{self._home}/{name} is not there, or is over {_MOST_BYTES >> 20} MiB")

    async def _stage_reference(self) -> None:
        if self._is_staged or not self._is_offered:
            return
        machine, payload, tree = self._errands.machine, Payload(), self._data.under(_REFERENCE)
        if machine.drive:  # that folder is the grader's own, and empty
            payload.merge_tree(self.reference, tree)
        elif tree:
            self._errands.stager.episode.waive("imported.exposed_tests")
            payload.add_tree(self.reference, tree)
        await machine.put(payload)
        self._is_staged = True
