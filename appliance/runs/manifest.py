"""`run.json`: a run's experiment and its planned episodes, from which it can be resumed."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from appliance import digests
from appliance.documents import Record, read_record
from appliance.runs.experiment import Experiment

FILE = "run.json"
TASK_SET = "task-set.toml"
LOG = "run.log"


class PlannedTask(Record):
    name: str
    identity: str


class PlannedAgent(Record):
    label: str
    identity: str


class Manifest(Record):
    format: Literal[1] = 1
    created_at: datetime
    directory: Path
    """Where it was started, and where a lab's harness is imported from."""
    experiment: Experiment
    salt: str
    tasks: list[PlannedTask]
    agents: list[PlannedAgent]

    @property
    def planned(self) -> int:
        return len(self.tasks) * len(self.agents) * self.experiment.episodes

    def slots(self) -> list[tuple[str, int, int]]:
        """Each one's id, task and agent. A run that is cut short has covered tasks evenly."""
        return [
            (slot_id(self.salt, task.identity, agent.identity, number), t, a)
            for number in range(self.experiment.episodes)
            for t, task in enumerate(self.tasks)
            for a, agent in enumerate(self.agents)
        ]


def slot_id(*parts: object) -> str:
    return digests.hex_of(digests.of_bytes(repr(parts).encode()))[:16]


def read_manifest(folder: Path) -> Manifest | None:
    return read_record(folder / FILE, Manifest) if (folder / FILE).is_file() else None
