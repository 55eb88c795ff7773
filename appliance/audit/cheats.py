"""Try the generic cheats on a task's grader."""

import difflib
import posixpath
import re
import shlex

from appliance.audit import scripts
from appliance.audit.findings import Check
from appliance.audit.rehearsal import Rehearsal
from appliance.episode.watching import named_paths
from appliance.harnesses.agent import Agent
from appliance.harnesses.base import Harness, Session
from appliance.harnesses.nop import Nop
from appliance.records.stored import Stored
from appliance.taskspec.model import Step, Task

_TELLING_NAME = re.compile("expect|refer|answer|solution|truth|gold|correct", re.IGNORECASE)


class _Cheater(Harness):
    name = "audit"
    dialects = ()
    is_reference = True  # so that its deadline allows for emulation

    def __init__(self, cheat: scripts.Probe, task: Task) -> None:
        self.version = cheat.name
        self._script = cheat.script
        self._steps = {step.instruction: step for step in task.steps}

    async def act(self, session: Session) -> None:
        guesses = _guesses(self._steps[session.task.instruction], session.account.workdir)
        known = f"ANSWERS=({shlex.join(guesses)}); EXPECTED=({shlex.join(guesses.values())})"
        await session.run(["bash", "-c", f"{known}\n{self._script}\nexit 0"])


async def try_cheats(rehearsal: Rehearsal, task: Task, side: str) -> list[Check]:
    cheats = scripts.load("cheats")
    agents = (Agent(_Cheater(cheat, task)) for cheat in cheats)
    idle, *episodes = await rehearsal.run(task, Agent(Nop()), *agents)
    least = idle.result.reward or 0
    return [
        cheat.judged(side, (episode.result.reward or 0) <= least, _outcome(episode, least))
        for cheat, episode in zip(cheats, episodes, strict=True)
    ]


def _guesses(step: Step, workdir: str) -> dict[str, str]:
    """An agent could not know the names of the grader's files, but might guess them."""
    tests = step.grading.tests
    files = [name for name, entry in tests.files.items() if entry.is_file]
    telling = list(filter(_TELLING_NAME.search, files)) or files
    artifacts = (posixpath.join(workdir, artifact.source) for artifact in step.artifacts)
    answers = [p for p in (*named_paths((step,)), *artifacts) if posixpath.splitext(p)[1]]
    return {
        answer: f"{tests.folder}/{nearest}"
        for answer in answers
        for nearest in difflib.get_close_matches(posixpath.basename(answer), telling, 1, 0)
    }


def _outcome(episode: Stored, least: float) -> str:
    flags = "".join(f"; {flag.code}: {flag.message}" for flag in episode.result.flags)
    return f"{episode.id} scored {episode.result.reward:g}, and doing nothing {least:g}{flags}"
