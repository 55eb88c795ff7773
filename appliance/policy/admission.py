"""Whether a task may run under a policy. Nothing that a task asks for is approximated."""

import math
from collections.abc import Iterator
from operator import attrgetter

from appliance.errors import RefusedError
from appliance.policy.model import Policy, Rules
from appliance.taskspec.model import LACKS_ASSETS, Task

Excess = tuple[str, str]
"""A key of the policy, and how a task exceeds it."""


def admit(task: Task, policy: Policy) -> None:
    if reasons := refusals(task, policy):
        lines = "".join(f"\n  {reason}" for reason in reasons)
        raise RefusedError(f"{task.name} cannot run under the policy {policy.name!r}:{lines}")


def refusals(task: Task, policy: Policy) -> list[str]:
    reasons = [
        f"{key} asks for {what}, which this appliance does not provide"
        for key, what in task.needs.items()
    ]
    reasons += [
        f"{each.key}.gpus asks for a GPU, which only an imported image can drive"
        for each in task.environments()
        if each.gpus and not each.image.imported
    ]
    reasons += [f"it {LACKS_ASSETS}"] * task.lacks_assets
    for key, reason in (*_of_machines(task, policy.rules), *_of_steps(task, policy.rules)):
        capped = "".join(f", as capped by {site.path}" for site in policy.sites if site.sets(key))
        reasons.append(reason + capped)
    return list(dict.fromkeys(reasons))


def no_root(task: Task) -> str:
    return f"its form, {task.form}, is not in agent.root"


def _of_steps(task: Task, rules: Rules) -> Iterator[Excess]:
    for step in task.steps:
        grading = step.grading
        if task.form not in rules.agent.root:
            sudo = "resources.sudo" if task.form == "ale-yaml" else "agent.sudo"
            for key, asks in (
                (sudo, step.agent_sudo),
                ("agent.user", step.agent_user in ("root", "0")),
            ):
                if asks:
                    yield "agent.root", f"{key} asks for root, and {no_root(task)}"
        yield from _among(rules, "verification.modes", "verifier.environment_mode", grading.mode)
        yield from _among(
            rules, "network.agent_modes", "agent.network_mode", step.agent_network.mode
        )
        yield from _among(
            rules, "network.verify_modes", "verifier.network_mode", grading.network.mode
        )
        if step.agent_timeout_sec < math.inf:
            yield from _within(
                rules, "time.max_agent_sec", "agent.timeout_sec", step.agent_timeout_sec
            )
        yield from _within(
            rules, "time.max_verify_sec", "verifier.timeout_sec", grading.timeout_sec
        )


def _of_machines(task: Task, rules: Rules) -> Iterator[Excess]:
    for group in task.environments():
        yield from _within(
            rules, "machine.max_sidecars", "the number of sidecars", len(group.sidecars)
        )
        for each in (sidecar for sidecar in group.sidecars if not sidecar.port):
            yield from _among(
                rules, "network.agent_modes", f"{group.key}.network_mode", each.network.mode
            )
        for each in group.members:
            if each.gpus:
                yield from _among(rules, "machine.devices", f"the device of {each.key}.gpus", "gpu")
            for key in ("cpus", "memory_mb", "storage_mb"):
                yield from _within(
                    rules, f"machine.max_{key}", f"{each.key}.{key}", getattr(each, key) or 0
                )


def _among(rules: Rules, key: str, what: str, asked: str) -> Iterator[Excess]:
    if asked not in attrgetter(key)(rules):
        yield key, f"{what} is {asked}, which is not in {key}"


def _within(rules: Rules, key: str, what: str, asked: float) -> Iterator[Excess]:
    if asked > (most := attrgetter(key)(rules)):
        yield key, f"{what} is {asked:.10g}, over {key} ({most:.10g})"
