"""Take an episode through its task's steps, and add up their verdicts. Most tasks have one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from appliance.episode.episode import Episode
from appliance.episode.verdict import Verdict
from appliance.errors import GuestError, TaskError
from appliance.records.result import Flag
from appliance.records.runlock import StepIdentity
from appliance.taskspec.model import Step


class Turns:
    def __init__(self, episode: Episode) -> None:
        self.verdicts: dict[str | None, Verdict] = {}
        self._episode = episode

    def __iter__(self) -> Iterator[Step]:
        episode = self._episode
        for step in episode.task.steps:
            episode.step = step
            if step.name:
                episode.note(steps=[*episode.lock.steps, StepIdentity(name=step.name)])
                episode.events.record("step_started", name=step.name)
            yield step
            rewards = self.verdicts[step.name].rewards
            bars = step.min_rewards.items()
            if not rewards or any(rewards.get(name, -math.inf) < least for name, least in bars):
                return

    def conclude(self, verdict: Verdict) -> None:
        self.verdicts[self._episode.step.name] = verdict
        self._episode.note_step(rewards=verdict.rewards)

    @property
    def overall(self) -> Verdict:
        """As in Harbor, a step that never ran does not lower the mean."""
        if alone := self.verdicts.get(None):
            return alone
        if tampered := [flag for flag in self._episode.outcome.flags if flag.code == "tampered"]:
            return Verdict.zero(f"tampered: {tampered[0].message}")
        each = [verdict.rewards for verdict in self.verdicts.values()]
        names = sorted({name for rewards in each for name in rewards})
        rewards = {name: fmean(step.get(name, 0) for step in each) for name in names}
        if self._episode.task.counts_final_step:
            final = self.verdicts.get(self._episode.step.name)
            rewards = final.rewards if final else {}
        return Verdict.of(rewards, steps={n: v.verification for n, v in self.verdicts.items()})


@contextmanager
def of(episode: Episode) -> Iterator[Turns]:
    """A later step that cannot start ends the episode with a score: the agent may be the cause."""
    turns = Turns(episode)
    try:
        yield turns
    except (TaskError, GuestError) as error:
        if not turns.verdicts or episode.events.phase not in ("provision", "setup", "agent"):
            raise
        episode.flag(Flag(code="step_not_started", message=f"{episode.step.name}: {error}"))
    episode.outcome.verdict = turns.overall
