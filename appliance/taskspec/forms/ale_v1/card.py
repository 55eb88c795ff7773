"""The keys of a `task_card.json` that decide how a task runs. The rest only describe it."""

import re
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from appliance.documents import Table
from appliance.taskspec.fields import AnyCase, Seconds, matching
from appliance.taskspec.systems import Os

_MACHINE_TYPE = r"\w+-(standard|highmem|highcpu)-([1-9]\d{0,2})"
_MB_FOR_EACH_CPU = {"standard": 4096, "highmem": 8192, "highcpu": 2048}


class _Open(Table):
    model_config = ConfigDict(extra="ignore")


class Vm(_Open):
    snapshot: Annotated[str, AnyCase] = "cpu-free-ubuntu"
    machine_type: Annotated[
        Annotated[str, AnyCase, matching(_MACHINE_TYPE, "is not like c4-standard-4")] | None,
        Field(alias="machineType"),
    ] = None
    timeout: Seconds = 7200

    @property
    def os(self) -> Os:
        return "linux" if "ubuntu" in self.snapshot else "windows"

    @property
    def size(self) -> tuple[int, int]:
        """Processors and megabytes, as Google's machines of that name have them."""
        if not (named := re.fullmatch(_MACHINE_TYPE, self.machine_type or "")):
            return 2, 4096
        return int(named[2]), int(named[2]) * _MB_FOR_EACH_CPU[named[1]]


class Card(_Open):
    prompt: Annotated[str, Field(alias="taskPrompt")] = ""
    vm: Vm = Vm()
    credentials: Annotated[Any, Field(alias="requiredCredentials")] = None
