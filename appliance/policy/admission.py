"""Whether a task may run under a policy. Nothing that a task asks for is approximated."""

from collections.abc import Iterator

from appliance.errors import RefusedError
from appliance.policy.model import Policy, Rules
from appliance.taskspec.model import Task


def admit(task: Task, policy: Policy) -> None:
    if reasons := refusals(task, policy):
        lines = "".join(f"\n  {reason}" for reason in reasons)
        raise RefusedError(f"{task.name} cannot run under the policy {policy.name!r}:{lines}")


def refusals(task: Task, policy: Policy) -> list[str]:
    return list(dict.fromkeys(_refusals(task, policy.rules)))


def _refusals(task: Task, rules: Rules) -> Iterator[str]:
    for key, what in task.needs.items():
        yield f"{key} asks for {what}, which this appliance does not provide"
    for step in task.steps:
        if (mode := step.grading.mode) not in rules.verification.modes:
            yield f"verifier.environment_mode is {mode}, which is not in verification.modes"
        networks = [
            ("agent", step.agent_network, "agent_modes"),
            ("verifier", step.grading.network, "verify_modes"),
            *(("environment", each.network, "agent_modes") for each in task.environment.sidecars),
        ]
        for table, network, key in networks:
            if network.mode not in getattr(rules.network, key):
                yield f"{table}.network_mode is {network.mode}, which is not in network.{key}"
    for environment in (each for group in task.environments() for each in group.members):
        for key in ("cpus", "memory_mb", "storage_mb"):
            asked, most = getattr(environment, key), getattr(rules.machine, f"max_{key}")
            if asked and asked > most:
                yield f"{environment.key}.{key} is {asked:.10g}, over machine.max_{key} ({most})"
