"""The verify phase. When grading fails, find out whose fault that is."""

from appliance.documents import write_json
from appliance.episode import artifacts
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work
from appliance.episode.grader import run_grader
from appliance.episode.provision import Blueprints, provision
from appliance.episode.setup import set_up
from appliance.episode.verdict import Verdict
from appliance.errors import GraderError
from appliance.harnesses.nop import Nop
from appliance.records import trajectory
from appliance.records.result import Failure, Flag, Status
from appliance.vm.snapshots import DISK


async def verify(episode: Episode, blueprints: Blueprints, work: Work) -> Verdict:
    try:
        return await run_grader(episode, blueprints, work, "verifier")
    except GraderError as error:
        if episode.lock.agent.harness == Nop.name:
            raise
        problem = str(error)
    try:
        await _grade_untouched(episode, blueprints)
    except GraderError as error:
        raise GraderError(f"the grader fails on an untouched machine too: {error}") from None

    # The grader works until this agent has run. Were that no score, breaking it would pay.
    episode.flag(Flag(code="grader_failed", message=problem))
    episode.outcome.failure = episode.outcome.failure or Failure(
        status=Status.AGENT_ERROR,
        error_type="GraderBrokenByAgent",
        message=f"the grader works on an untouched machine, but after this agent: {problem}",
        phase="verify",
    )
    return Verdict.zero(problem)


async def _grade_untouched(episode: Episode, blueprints: Blueprints) -> None:
    where = await provision(episode, "untouched", blueprints.solver)
    account = (await set_up(episode, where, log="untouched-setup")).account
    scratch = episode.held.enter_context(episode.engine.state.workspace.directory())
    await where.machine.settle()
    await where.machine.snapshot(scratch / DISK, memory=None)
    found = await artifacts.collect(episode, where.machine, account.workdir, scratch / "artifacts")
    idle = scratch / trajectory.FILE
    write_json(idle, trajectory.untouched(episode.lock.agent, episode.task.instruction))
    work = Work(account, scratch / DISK, found, where, idle)
    await run_grader(episode, blueprints, work, "untouched-verifier")
