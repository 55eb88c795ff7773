"""Put a task's grader in a machine, run it, and read its verdict."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance import limits
from appliance.episode import contracts, scripted, setup
from appliance.episode.blueprints import Blueprints
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work
from appliance.episode.networks import networked
from appliance.episode.provision import TaskMachine, provision, provision_on
from appliance.episode.stages import Stager
from appliance.episode.verdict import Verdict, read_evaluation
from appliance.episode.watching import Sighting, watching
from appliance.errors import GraderError, GuestError
from appliance.network.attempts import Attempts
from appliance.taskspec.model import Artifact
from appliance.vm.payload import Payload

_FILES_AT_ONCE = 50


@dataclass
class Graded:
    verdict: Verdict | None = None
    problem: str = ""
    """Why there is no verdict."""
    attempts: Attempts = field(default_factory=Attempts)
    """The grader's own, to reach other hosts."""
    seen: Sighting = field(default_factory=Sighting)
    toolchain: Payload | None = None
    """What it ran of the agent's besides its work, if some of that is in doubt."""

    @property
    def reward(self) -> float:
        return self.verdict.reward if self.verdict else 0


async def run_grader(episode: Episode, blueprints: Blueprints, work: Work, role: str) -> Graded:
    """`role` names the machine and the logs."""
    graded = Graded()
    try:
        where = await _machine_for(episode, blueprints, work, role)
        try:
            grade = _evaluate_in if episode.task.script else _grade_in
            await grade(Stager(episode, where, work.account), work, role, graded)
        finally:
            await where.release()
    except GuestError as error:
        graded.problem = f"grading could not finish: {error}"
    except GraderError as error:
        graded.problem = str(error)
    return graded


async def _machine_for(
    episode: Episode, blueprints: Blueprints, work: Work, role: str
) -> TaskMachine:
    mode, blueprint = episode.step.grading.mode, blueprints.verifier
    if work.live:
        if mode == "shared":
            return work.live
        await work.live.release()
    if mode != "separate":
        return await provision_on(episode, role, blueprint, work.disk)
    where = await provision(episode, role, blueprint)
    if blueprint.environment.container:
        own = {"user": "root", "uid": 0, "gid": 0, "home": "/"}
        own["workdir"] = blueprint.environment.workdir or blueprint.workdir
        await setup.start(Stager(episode, where, work.account.model_copy(update=own)), role)
    return where


async def _grade_in(stager: Stager, work: Work, role: str, graded: Graded) -> None:
    episode, payload, machine = stager.episode, Payload(), stager.where.machine
    grading = episode.step.grading
    deadline = episode.deadline("verify", grading.timeout_sec)
    if grading.mode == "separate":
        await machine.begin_agent()
        work.artifacts.add_to(payload)
    contract = await contracts.BY_FORM[episode.task.form](stager, work, payload, deadline)
    await machine.put(payload)
    kept = episode.step_file(f"logs/{role}")
    async with watching(stager, contract.private, contract.library) as watch:
        async with networked(stager, "verify", grading.network) as online:
            if online.egress:
                graded.attempts = online.egress.attempts
            ending = await online.run(
                role,
                contract.argv,
                user=contract.user,
                cwd=contract.cwd,
                variables=contract.variables,
                deadline_sec=deadline,
            )
        has_failed = ending.timed_out or (ending.code and contract.minds_exit_code)
        if not has_failed:
            await _fetch(stager, contract.outputs, kept)
    graded.seen = watch.seen
    if has_failed:
        raise GraderError(ending.explain(f"the grader ({grading.tests.entry})"))
    try:
        graded.verdict = contract.read(kept)
    except GraderError as error:
        because = f"; {ending.explain('it')}" if ending.code else ""
        raise GraderError(f"{error}{because}") from None
    if graded.reward > 0 and any(use.is_vouched for use in watch.seen.uses):
        graded.toolchain = await _toolchain(stager, watch.seen)


async def _evaluate_in(stager: Stager, work: Work, role: str, graded: Graded) -> None:
    """The grader is in another machine, and only its calls are made in this one."""
    episode, machine, grading = stager.episode, stager.where.machine, stager.episode.step.grading
    deadline = episode.deadline("verify", grading.timeout_sec)
    async with (
        networked(stager, "verify", grading.network) as online,
        scripted.running(online, "evaluate", role, deadline) as (driver, session),
    ):
        if machine.drive:
            await machine.partition([], [session.reference], [])
        session.offer_reference()
        async with watching(stager, [session.reference], []) as watch:
            try:
                graded.verdict = read_evaluation(await driver.serve(session))
            except GraderError as error:
                graded.problem = str(error)
        graded.seen = watch.seen


async def _toolchain(stager: Stager, seen: Sighting) -> Payload:
    episode, payload = stager.episode, Payload()
    folder = episode.held.enter_context(episode.engine.state.workspace.directory())
    files = [Artifact(use.path) for use in seen.uses if not use.link]
    most = episode.engine.policy.rules.output.artifacts_mb * limits.MIB
    for start in range(0, len(files), _FILES_AT_ONCE):
        some, place = files[start : start + _FILES_AT_ONCE], folder / str(start)
        for entry in (await stager.where.machine.fetch(some, place, most)).entries:
            if entry.kind == "file":
                payload.replace(entry.source)
                payload.add_copy(entry.source, place / entry.stored_path, entry.mode)
                most -= entry.size_bytes
    for use in seen.uses:
        if use.link:
            payload.replace(use.path)
            payload.add_link(use.path, use.link)
    return payload


async def _fetch(stager: Stager, outputs: list[Artifact], kept: Path) -> None:
    """The first output is a folder, and becomes `kept`. The others are files, and go in it."""
    most = stager.episode.engine.policy.rules.output.artifacts_mb * limits.MIB
    with TemporaryDirectory(dir=kept.parent) as arriving:
        got = await stager.where.machine.fetch(outputs, Path(arriving), most)
        if got.limit_reached:
            raise GraderError(f"the grader left {got.limit_reached} in {outputs[0].source}")
        for entry in got.entries:
            stored = Path(arriving, entry.stored_path)
            if (entry.source, entry.kind) == (outputs[0].source, "directory"):
                stored.rename(kept)
            elif entry.kind == "file" and Artifact(entry.source) in outputs[1:]:
                kept.mkdir(exist_ok=True)
                stored.rename(kept / stored.name)
