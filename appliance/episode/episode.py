"""An episode in progress: its folder, its event log and its RunLock, which fills as it runs."""

import asyncio
import traceback
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from appliance import limits
from appliance.documents import write_json
from appliance.episode import provenance
from appliance.episode.engine import Engine
from appliance.episode.steering import Steering
from appliance.episode.verdict import REWARD, VERIFICATION, Verdict
from appliance.errors import AleError, InvalidFileError, RefusedError, TaskError
from appliance.host import locks
from appliance.host.threads import in_thread, to_completion
from appliance.network.gateway.meter import Meter
from appliance.records import runlock, trajectory
from appliance.records.events import EventLog, Listener
from appliance.records.result import Failure, Flag, MachineOutcome, Result, Status, Usage
from appliance.records.runlock import AgentIdentity, RunLock
from appliance.records.sealing import seal
from appliance.records.trajectory import Trajectory
from appliance.taskspec.model import Task
from appliance.vm.snapshots import Snapshot


@dataclass
class Outcome:
    verdict: Verdict | None = None
    failure: Failure | None = None
    flags: list[Flag] = field(default_factory=list)


class Episode:
    def __init__(
        self, engine: Engine, task: Task, agent: AgentIdentity, folder: Path, listener: Listener
    ) -> None:
        self.engine = engine
        self.task = task
        self.folder = folder
        self.id = folder.name
        self.started_at = datetime.now(UTC)
        self.events = EventLog(
            folder, self.id, listener, engine.policy.rules.output.log_mb * limits.MIB
        )
        self.step = task.steps[0]
        self.snapshots: list[Snapshot] = []
        self.trajectory: Trajectory | None = None
        self.meter: Meter | None = None
        self.steering = Steering(self)
        self.outcome = Outcome()
        self.held = AsyncExitStack()
        """Machines, images and snapshots. All are released before the episode is signed."""
        self.lock = RunLock(
            run_id=folder.parent.name,
            episode_id=self.id,
            task=provenance.of_task(task),
            agent=agent,
            framework=provenance.of_framework(),
            ale_verify=runlock.GraderLibrary(content_hash=provenance.grader_library().digest()),
            policy=provenance.of_policy(engine.policy),
            verification=runlock.Verification(mode=task.steps[-1].grading.mode),
            allows_stand_ins=engine.allows_stand_ins,
        )

    @property
    def usage(self) -> Usage | None:
        return self.meter.usage if self.meter else None

    def save_draft(self) -> None:
        """What a resumed run needs in order to sign this episode, should the process die."""
        write_json(self.folder / runlock.DRAFT, self.lock)

    def note(self, **fields: Any) -> None:
        """Put facts in the RunLock."""
        self.lock = self.lock.model_copy(update=fields)

    def note_step(self, **fields: Any) -> None:
        if self.step.name:
            *before, current = self.lock.steps
            self.note(steps=[*before, current.model_copy(update=fields)])

    def instruct(self, instruction: str) -> None:
        """For a task of one step, whose own code has now said what that is."""
        if instruction != self.step.instruction:
            self.step = replace(self.step, instruction=instruction)
            self.task = replace(self.task, steps=(self.step,))

    def waive(self, guarantee: str) -> None:
        self.note(waived=sorted({*self.lock.waived, guarantee}))

    def flag(self, flag: Flag) -> None:
        self.outcome.flags.append(flag)
        self.events.record("flag", **flag.model_dump())

    def file(self, name: str) -> Path:
        """A path in the episode's folder, with its parent made."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def step_file(self, folder: str, name: str = "") -> Path:
        """A path below `folder`, in which each named step has a folder of its own."""
        return self.file(str(Path(folder, self.step.name or "", name)))

    @property
    def step_trajectory(self) -> Path:
        if not self.step.name:
            return self.folder / trajectory.FILE
        return self.step_file(trajectory.OF_STEPS, trajectory.FILE)

    def log_build(self, image: str, data: bytes) -> None:
        with self.file("logs/build.log").open("ab") as log:
            log.write(data)
        self.events.announce("build_output", image=image, data=data)

    @property
    def time_factor(self) -> float:
        return self.lock.host.time_factor if self.lock.host else 1

    def deadline(self, stage: str, seconds: float, *, scaled: bool = True) -> float:
        """The time that a stage really gets, which the RunLock records."""
        effective = seconds * self.time_factor if scaled else seconds
        self.note(timeouts={**self.lock.timeouts, stage: effective})
        return effective

    @asynccontextmanager
    async def signed(self) -> AsyncIterator[None]:
        """However the block ends, the episode ends in a signed record and holds nothing."""
        self.folder.mkdir(parents=True)
        claim = ExitStack()
        claim.enter_context(locks.shared(self.folder))  # or it would look abandoned
        try:
            self.save_draft()
            yield
        except asyncio.CancelledError as stop:
            self._break(
                Status.CANCELLED, stop, f"cancelled by {next(iter(stop.args), 'the caller')}"
            )
            raise
        except (TaskError, InvalidFileError, RefusedError) as error:
            self._break(Status.TASK_ERROR, error, str(error))
        except (AleError, OSError) as error:
            self._break(Status.ENV_ERROR, error, str(error))
        except Exception as error:  # noqa: BLE001 (a bug here must not cost the record)
            self._break(
                Status.ENV_ERROR, error, f"a fault in the appliance:\n{traceback.format_exc()}"
            )
        finally:
            with claim:
                await to_completion(self._finish())

    def _break(self, status: Status, error: BaseException, message: str) -> None:
        """A broken run has no reward, not a reward of 0."""
        failure = Failure(
            status=status, error_type=type(error).__name__, message=message, phase=self.events.phase
        )
        self.outcome = Outcome(failure=failure, flags=self.outcome.flags)

    async def _finish(self) -> None:
        verdict, failure = self.outcome.verdict, self.outcome.failure
        async with self.held:
            if failure:
                self.events.record("failure", **failure.model_dump(mode="json", exclude={"phase"}))
            with self.events.during("result"):
                await self.held.aclose()
        finished = Result(
            episode_id=self.id,
            status=failure.status if failure else Status.COMPLETED,
            rewards=verdict.rewards | {"reward": verdict.reward} if verdict else None,
            metrics=verdict.metrics if verdict else {},
            usage=self.usage,
            failure=failure,
            flags=self.outcome.flags,
            started_at=self.started_at,
            finished_at=datetime.now(UTC),
            phases=self.events.spans,
            sandboxes=[MachineOutcome(roles=[machine.role]) for machine in self.lock.machines],
        )
        await in_thread(self._seal, finished)
        self.events.announce("episode_finished")

    def _seal(self, finished: Result) -> None:
        if verdict := self.outcome.verdict:
            write_json(self.folder / REWARD, finished.rewards)
            write_json(self.folder / VERIFICATION, verdict.verification)
        seal(self.folder, finished, self.lock, self.engine.signing_key)
