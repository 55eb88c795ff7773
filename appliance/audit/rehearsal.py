"""Run an audit's episodes, as any others are run."""

from dataclasses import dataclass
from pathlib import Path

from appliance.episode.engine import Engine
from appliance.episode.evidence import Retention
from appliance.errors import HostError
from appliance.harnesses.agent import Agent
from appliance.policy.admission import admit
from appliance.records.events import Listener
from appliance.records.stored import Stored
from appliance.runs.manifest import slot_id
from appliance.runs.run import Run, Terms
from appliance.runs.slot import Slot
from appliance.taskspec.model import Task


@dataclass(frozen=True)
class Rehearsal:
    engine: Engine
    folder: Path
    listener: Listener

    async def run(self, task: Task, *agents: Agent, keeps_memory: bool = False) -> list[Stored]:
        """Raises if one has no score: a broken episode proves nothing."""
        admit(task, self.engine.policy)
        kept = Retention("memory" if keeps_memory else "disk")
        slots = [Slot(slot_id(task.name, f"audit {id(a)}"), task, a, kept) for a in agents]
        run = Run(self.engine, self.folder, slots, Terms(), self.listener)
        await run.execute()
        episodes = []
        for slot in slots:
            if not slot.record:
                raise HostError(f"the audit was stopped by {run.stopped_because}")
            episodes.append(episode := Stored(self.folder / slot.record.id))
            if episode.result.reward is None and (failure := episode.result.failure):
                raise HostError(f"the audit's episode {episode.folder} broke: {failure.message}")
        return episodes
