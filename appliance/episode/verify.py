"""The verify phase. When the grader or its connection fails, find out whose fault that is."""

from appliance.episode.blueprints import Blueprints
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work
from appliance.episode.grader import Graded, run_grader
from appliance.episode.tampering import evidence_of_tampering
from appliance.episode.trials import grade_reference, grade_untouched
from appliance.episode.verdict import Verdict
from appliance.errors import ConnectionFailedError, GraderError
from appliance.harnesses.nop import Nop
from appliance.network.attempts import Miss, describe
from appliance.records.result import Failure, Flag, Status


async def verify(episode: Episode, blueprints: Blueprints, work: Work) -> Verdict:
    graded = await run_grader(episode, blueprints, work, "verifier")
    if evidence := await evidence_of_tampering(episode, blueprints, graded):
        episode.flag(Flag(code="tampered", message=evidence))
        return Verdict.zero(f"tampered: {evidence}")
    misses = [] if graded.reward == 1 else graded.attempts.misses
    if graded.verdict and not misses:
        return graded.verdict

    is_untouched = episode.lock.agent.harness == Nop.name
    untouched = graded if is_untouched else await grade_untouched(episode, blueprints)
    if needed := await _needed(episode, blueprints, misses, untouched):
        for snapshot in episode.snapshots:
            snapshot.await_regrade(True)
        raise ConnectionFailedError(
            f"the grader needs {describe(needed)}. Its grade would be false, so there is none; "
            "when that host can be reached, `ale regrade` grades the kept snapshot"
        )
    if misses:
        message = f"the grade stands, though the grader could not reach {describe(misses)}"
        episode.flag(Flag(code="connection_failed", message=message))
    return graded.verdict or _blame(episode, graded, untouched)


async def _needed(
    episode: Episode, blueprints: Blueprints, misses: list[Miss], untouched: Graded
) -> list[Miss]:
    """Those that the grader wants without the agent too, and that it cannot do without."""
    misses = [miss for miss in misses if untouched.attempts.include(miss)]
    if passing := [miss for miss in misses if not untouched.attempts.have_failed(miss)]:
        # The host has come back. If it fails this work's grader alone again, the work is the cause.
        return [] if episode.lock.regrade else passing
    if not (misses and episode.step.solution):
        return [miss for miss in misses if not miss.is_meant]
    reference = await grade_reference(episode, blueprints)
    if reference.reward == 1:  # it only checks that they are out of reach, or does not mind
        return [miss for miss in misses if reference.attempts.have_reached(miss)]
    tells_apart = reference.reward > untouched.reward
    return [miss for miss in misses if not (miss.is_meant and tells_apart)]


def _blame(episode: Episode, graded: Graded, untouched: Graded) -> Verdict:
    if untouched is graded:
        raise GraderError(graded.problem)
    if not untouched.verdict:
        raise GraderError(f"the grader fails on an untouched machine too: {untouched.problem}")

    # The grader works until this agent has run. Were that no score, breaking it would pay.
    episode.flag(Flag(code="grader_failed", message=graded.problem))
    episode.outcome.failure = episode.outcome.failure or Failure(
        status=Status.AGENT_ERROR,
        error_type="GraderBrokenByAgent",
        message=f"the grader works on an untouched machine, but after this agent: {graded.problem}",
        phase="verify",
    )
    return Verdict.zero(graded.problem)
