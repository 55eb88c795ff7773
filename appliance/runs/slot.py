"""A slot: one planned episode, and the attempts that it takes to fill it."""

import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from appliance.episode.evidence import Retention
from appliance.harnesses.agent import Agent
from appliance.records.result import Status
from appliance.records.runlock import TaskSetIdentity
from appliance.records.summary import Summary
from appliance.taskspec.model import Task

_FINAL = (Status.TASK_ERROR,)


@dataclass(eq=False)
class Slot:
    id: str
    task: Task
    agent: Agent
    retention: Retention = field(default_factory=Retention)
    task_set: TaskSetIdentity | None = None
    record: Summary | None = None
    """The one that stands so far."""
    retries: int = 0
    is_forced: bool = False
    """An operator has asked for another attempt."""

    @property
    def is_open(self) -> bool:
        """Whether it is to be run, when its run starts or resumes."""
        return not self.record or (self.record.reward is None and self.record.status not in _FINAL)

    def new_folder(self, run: Path) -> Path:
        """A Harbor task may be named after its folder, and so by anything."""
        name = re.sub(r"[^a-z0-9._-]+", "_", self.task.name.lower().replace("/", "."))
        return run / f"{name.lstrip('.-')[:161]}-{secrets.token_hex(4)}"
