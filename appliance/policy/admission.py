"""Whether a task may run under a policy. Nothing that a task asks for is approximated."""

from collections.abc import Iterator

from appliance.errors import RefusedError
from appliance.policy.model import Policy
from appliance.taskspec.model import Task


def admit(task: Task, policy: Policy) -> None:
    if reasons := list(_refusals(task, policy)):
        lines = "".join(f"\n  {reason}" for reason in reasons)
        raise RefusedError(f"{task.name} cannot run under the policy {policy.name!r}:{lines}")


def _refusals(task: Task, policy: Policy) -> Iterator[str]:
    for key, what in task.needs.items():
        yield f"{key} asks for {what}, which this appliance does not provide"
    if task.verify_mode not in policy.rules.verification.modes:
        yield f"verifier.environment_mode is {task.verify_mode}, which is not in verification.modes"
    rules = policy.rules.network
    for table, network, key in (
        ("agent", task.agent_network, "agent_modes"),
        ("verifier", task.verify_network, "verify_modes"),
    ):
        if network.mode not in getattr(rules, key):
            yield f"{table}.network_mode is {network.mode}, which is not in network.{key}"
    separate = [task.verify_environment] if task.verify_mode == "separate" else []
    for environment in (task.environment, *separate):
        for key in ("cpus", "memory_mb", "storage_mb"):
            asked, most = getattr(environment, key), getattr(policy.rules.machine, f"max_{key}")
            if asked and asked > most:
                yield f"{environment.key}.{key} is {asked}, over machine.max_{key} ({most})"
