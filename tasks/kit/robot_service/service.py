"""The five calls of the protocol."""

from typing import Any

import numpy as np
import rcb1
from numpy.typing import NDArray

from robot_service import requests
from robot_service.monitor import Monitor
from robot_service.requests import Chunk, Fields, View
from robot_service.samples import Samples
from robot_service.trial import Trial

PROTOCOL = "eai-standard/2.1"

_MOST_REPLY_BYTES = 256 << 20
_WORDS = {
    "clock": "Simulated time passes only in submit and in a timed observation.",
    "episode": "It ends at success, by the task's own rule, or at max_control_steps.",
    "on_service_error": "The service restarts at the end of the last call that it answered.",
}


class Service:
    def __init__(self, trial: Trial, monitor: Monitor) -> None:
        self.trial = trial
        self.monitor = monitor
        self._simulator = trial.simulator

    def spec(self) -> Fields:
        simulator, terms = self._simulator, self.trial.terms
        self.trial.elapsed_sec()
        resets = {"reset": "Back to the same start. Only the last episode counts."}
        return {
            "protocol": PROTOCOL,
            "task_text": terms.task_text,
            "control_dt": simulator.control_dt,
            "max_control_steps": simulator.max_steps,
            "budget": {"reset": terms.resets, "wall_clock_s": terms.wall_clock_s},
            "proprio_layout": simulator.proprio_layout,
            **(_WORDS | requests.LIMITS | (resets if terms.resets else {}) | simulator.describe()),
        }

    def status(self) -> Fields:
        return self.trial.status() | {"elapsed_s": round(self.trial.elapsed_sec(), 3)}

    def observe(self, fields: Fields) -> bytes:
        """Once the episode is over it only looks."""
        steps = requests.watched_steps(fields, self._simulator)
        view = View.of(fields, self._simulator, "frames", steps)
        held = np.tile(self.trial.target, (0 if self.trial.progress.reason else steps, 1))
        done, samples = self._run(held, view)
        seconds = round(done * self._simulator.control_dt, 9)
        return self._reply(
            samples, obs_id=self.trial.progress.calls, seconds=seconds, control_steps_watch=done
        )

    def submit(self, fields: Fields) -> bytes:
        chunk = Chunk.of(fields, self._simulator, self.trial.target)
        view = View.of(fields, self._simulator, "mp4", len(chunk.actions))
        self.trial.require_running()
        done, samples = self._run(
            chunk.actions, view, chunk.steps_a_row, str(fields.get("note", ""))[:500]
        )
        return self._reply(
            samples,
            chunk_id=self.trial.progress.calls,
            type=requests.ACTION_TYPE,
            executed_rows=-(-done // chunk.steps_a_row),
            control_steps_chunk=done,
            clipped=chunk.clipped,
            n_clipped=chunk.n_clipped,
        )

    def reset(self, fields: Fields) -> bytes:
        view = View.of(fields, self._simulator, "frames", 0)
        self.trial.reset()
        return self._reply(self._run(np.empty(0), view)[1])

    def _run(
        self, actions: NDArray[Any], view: View, steps_a_row: int = 0, note: str = ""
    ) -> tuple[int, Samples]:
        samples, done = Samples(self._simulator, view, self.monitor.look), 0
        self.trial.elapsed_sec()
        self.trial.progress.calls += 1
        if len(actions):
            samples.take()
            done = self.trial.advance(actions, view.every, samples.take, steps_a_row, note)
        samples.take(is_last=True)
        return done, samples

    def _reply(self, samples: Samples, **own: object) -> bytes:
        trial, parts, elapsed = self.trial, samples.parts(), self.trial.elapsed_sec()
        meta = trial.status() | own
        meta["sim_time_s"] = round(trial.progress.control_steps * self._simulator.control_dt, 9)
        meta["time_s"] = round(elapsed, 3)
        meta["time_left_s"] = round(max(trial.terms.wall_clock_s - elapsed, 0), 3)
        now = parts["proprio"][-1].tolist()
        meta |= {"proprio": {"layout": self._simulator.proprio_layout, "now": now}, "ok": True}
        bulky = [name for name in parts if name.startswith(("frames/", "depth/"))]
        if sum(parts[name].nbytes for name in bulky) > _MOST_REPLY_BYTES:
            parts = {name: part for name, part in parts.items() if name not in bulky}
            meta["degraded"] = "frames and depth were left out of a reply over 256 MiB"
        return rcb1.pack(meta, parts)
