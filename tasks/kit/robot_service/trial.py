"""A trial: its episodes, of which the last counts, and its recovery after a crash."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_service import journal
from robot_service.journal import Journal
from robot_service.requests import RefusalError
from robot_service.simulator import Simulator

_MOST_RESTARTS = 2


@dataclass(frozen=True)
class Terms:
    task_text: str
    resets: int = 0
    wall_clock_s: float = 3600
    """It is only reported. The appliance stops the agent."""


class Trial:
    def __init__(self, simulator: Simulator, terms: Terms, folder: Path) -> None:
        self.simulator = simulator
        self.terms = terms
        self.target = simulator.first_action
        restarts = sum(event["ev"] == "start" for event in journal.events(folder))
        self.progress, actions = journal.last_episode(folder, width := len(self.target))
        self._journal = Journal(folder, self.progress.control_steps_total * width)
        self._journal.record("start")
        simulator.reset()
        for self.target in actions:
            simulator.step(self.target)
        if len(actions) and simulator.state_sha() != self.progress.state_sha:
            self.fail("it could not be resumed: the replay ended in another state")
        elif restarts > _MOST_RESTARTS:
            self.fail(f"the service has crashed {restarts} times")

    @property
    def resets_left(self) -> int:
        is_over = self.progress.reason in ("success", "error")
        return 0 if is_over else self.terms.resets - self.progress.episode + 1

    def elapsed_sec(self) -> float:
        """The clock starts when it is first read."""
        self.progress.started = self.progress.started or time.time()
        return time.time() - self.progress.started

    def status(self) -> dict[str, Any]:
        now = self.progress
        status = {"calls": now.calls, "rows": now.rows, "control_steps": now.control_steps}
        resets = {"episode": now.episode, "control_steps_total": now.control_steps_total}
        more = resets | {"resets_left": self.resets_left} if self.terms.resets else {}
        return {**status, "done": bool(now.reason), "reason": now.reason, **more}

    def require_running(self) -> None:
        if reason := self.progress.reason:
            raise RefusalError(
                409, "the episode is over", reason=reason, resets_left=self.resets_left
            )

    def advance(
        self,
        actions: NDArray[Any],
        every: int,
        sample: Callable[[], None],
        steps_a_row: int,
        note: str,
    ) -> int:
        """Returns the steps that ran. It samples after `every` so many, but not after the last."""
        step, now, done, ending = self.simulator.step, self.progress, 0, None
        actions = actions[: self.simulator.max_steps - now.control_steps]
        for action in actions:
            if done and done % every == 0:
                sample()
            ending, done = step(action), done + 1
            if ending:
                break
        self.target = actions[done - 1]
        now.rows += -(-done // steps_a_row) if steps_a_row else 0
        now.control_steps += done
        now.control_steps_total += done
        now.reason = ending or ("failed" if now.control_steps == self.simulator.max_steps else None)
        self._checkpoint(actions[:done], note)
        return done

    def reset(self) -> None:
        now = self.progress
        if not self.resets_left:
            raise RefusalError(409, "no reset is left", reason=now.reason, budget=self.terms.resets)
        self.simulator.reset()
        self.target = self.simulator.first_action
        now.episode, now.control_steps, now.reason = now.episode + 1, 0, None
        self._checkpoint(np.empty(0), "reset")

    def fail(self, why: str) -> None:
        """The trial is over. A success that the journal already holds stands."""
        if self.progress.reason != "success":
            self.progress.reason = "error"
            self._journal.checkpoint(np.empty(0), self.progress, why)

    def _checkpoint(self, actions: NDArray[Any], note: str) -> None:
        self.progress.state_sha = self.simulator.state_sha()
        self._journal.checkpoint(actions, self.progress, note)
