"""Before a run with a model: refuse in seconds what would waste hours, or be unfair."""

from collections.abc import Mapping

from appliance.episode.engine import Engine
from appliance.errors import RefusedError
from appliance.harnesses.agent import Agent
from appliance.imaging.library import BuildLog
from appliance.vm import accelerator


async def require_ready(
    engine: Engine, agent: Agent, passed: Mapping[str, str], log: BuildLog, *, allow_emulation: bool
) -> None:
    """`passed` are the operator's variables that tasks may read."""
    if not (model := agent.model):
        return
    from appliance.network.gateway.preflight import preflight

    key = model.provider.key
    if leaks := [name for name, value in passed.items() if key and key in value]:
        raise RefusedError(f"--env {leaks[0]} would put the model's key in a machine")
    if not allow_emulation:
        _refuse_emulation(await accelerator.obstacle(engine.state))
    effort = None if agent.harness.efforts else model.effort
    await preflight(await engine.upstream(model.provider), model.budget, effort)
    if not allow_emulation:  # only a trial boot shows that KVM works
        _refuse_emulation((await engine.hypervisor(log)).choice.why_not_kvm)


def _refuse_emulation(why_not_kvm: str | None) -> None:
    if why_not_kvm:
        raise RefusedError(
            f"machines here are emulated, about 20 times slower ({why_not_kvm}). An agent's "
            "deadline is never scaled, so its score would be unfair. "
            "To run it anyway, give --allow-emulation"
        )
