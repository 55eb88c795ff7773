"""Before a run with a model: refuse in seconds what would waste hours, or be unfair."""

from appliance.episode.engine import Engine
from appliance.errors import RefusedError
from appliance.harnesses.agent import Agent
from appliance.imaging.library import BuildLog
from appliance.policy.caps import passed_variables
from appliance.runs.experiment import Experiment
from appliance.vm import accelerator


async def require_ready(
    engine: Engine, agent: Agent, experiment: Experiment, log: BuildLog
) -> None:
    if not (model := agent.model):
        return
    from appliance.network.gateway.preflight import preflight

    key, passed = model.provider.key, passed_variables(experiment.env)
    if leaks := [name for name, value in passed.items() if key and key in value]:
        raise RefusedError(f"--env {leaks[0]} would put the model's key in a machine")
    if not experiment.allow_emulation:
        _refuse_emulation(await accelerator.obstacle(engine.state))
    effort = None if agent.harness.efforts else model.effort
    needs_usage = any(
        b.max_total_tokens or b.max_cost_usd for b in (experiment.limits, experiment.budget)
    )
    await preflight(await engine.upstream(model.provider), effort, needs_usage=needs_usage)
    if not experiment.allow_emulation:  # only a trial boot shows that KVM works
        _refuse_emulation((await engine.hypervisor(log)).choice.why_not_kvm)


def _refuse_emulation(why_not_kvm: str | None) -> None:
    if why_not_kvm:
        raise RefusedError(
            f"machines here are emulated, about 20 times slower ({why_not_kvm}). An agent's "
            "deadline is never scaled, so its score would be unfair. "
            "To run it anyway, give --allow-emulation"
        )
