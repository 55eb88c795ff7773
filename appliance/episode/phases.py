"""An episode, phase by phase."""

from appliance.episode import steps
from appliance.episode.agent import let_act
from appliance.episode.blueprints import build_blueprint, with_bundle, with_verifier
from appliance.episode.episode import Episode
from appliance.episode.evidence import Retention, gather
from appliance.episode.provision import provision
from appliance.episode.setup import set_up
from appliance.episode.verify import verify
from appliance.harnesses.agent import Agent
from appliance.records.result import Status


async def run_episode(episode: Episode, agent: Agent, retention: Retention) -> None:
    """A later step goes on from the snapshot, so the machine that held the tests is thrown away."""
    phase, snapshot = episode.events.during, None
    async with episode.signed():
        with steps.of(episode) as turns:
            for _ in turns:
                with phase("provision"):
                    solver = await build_blueprint(episode, episode.task.environment)
                    blueprints = await with_verifier(episode, solver)
                    equipped = await with_bundle(episode, solver, agent.harness.bundle)
                    machine = await provision(episode, "solver", equipped, snapshot)

                with phase("setup"):
                    stager = await set_up(episode, machine, is_new=not snapshot)
                    episode.note(sandbox=stager.account)

                with phase("agent") as turn:
                    if failure := await let_act(agent, stager):
                        turn.outcome = "timed_out" if failure.status is Status.TIMEOUT else "failed"

                with phase("evidence"):
                    work = await gather(stager, failure, retention)
                    snapshot = episode.snapshots[-1]

                with phase("verify"):
                    turns.conclude(await verify(episode, blueprints, work))
