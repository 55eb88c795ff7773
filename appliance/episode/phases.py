"""An episode, phase by phase."""

from appliance.episode.agent import let_act
from appliance.episode.episode import Episode
from appliance.episode.evidence import Retention, gather
from appliance.episode.provision import build_blueprint, provision, with_bundle, with_verifier
from appliance.episode.setup import set_up
from appliance.episode.verify import verify
from appliance.harnesses.agent import Agent
from appliance.records.result import Status


async def run_episode(episode: Episode, agent: Agent, retention: Retention) -> None:
    phase = episode.events.during
    async with episode.signed():
        with phase("provision"):
            solver = await build_blueprint(episode, episode.task.environment)
            blueprints = await with_verifier(episode, solver)
            equipped = await with_bundle(episode, solver, agent.harness.bundle)
            machine = await provision(episode, "solver", equipped)

        with phase("setup"):
            stager = await set_up(episode, machine)
            episode.note(sandbox=stager.account)

        with phase("agent") as turn:
            episode.outcome.failure = failure = await let_act(agent, stager)
            if failure:
                turn.outcome = "timed_out" if failure.status is Status.TIMEOUT else "failed"

        with phase("evidence"):
            work = await gather(stager, failure, retention)

        with phase("verify"):
            episode.outcome.verdict = await verify(episode, blueprints, work)
