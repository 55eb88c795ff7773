"""Run a step's collect hooks, which write out what its artifacts are to hold."""

from contextlib import suppress
from dataclasses import replace

from appliance.episode.networks import networked
from appliance.episode.stages import Stager
from appliance.errors import GuestError
from appliance.taskspec.model import MAIN, Hook


async def run_hooks(stager: Stager, log: str = "collect") -> None:
    """A hook that fails is only logged. For a separate verifier, sidecars no longer hear main."""
    step = stager.episode.step
    ours = [hook for hook in step.hooks if hook.service == MAIN]
    theirs = [hook for hook in step.hooks if hook.service != MAIN]
    groups = [(ours, False), (theirs, step.grading.mode == "separate")]
    for hooks, is_cut_off in groups:
        if hooks:
            network = networked(stager, "evidence", step.agent_network, without_main=is_cut_off)
            with suppress(GuestError):
                async with network as online:
                    for hook in hooks:
                        await _run(online, hook, log)


async def _run(stager: Stager, hook: Hook, log: str) -> None:
    where, is_main = stager.where.members[hook.service], hook.service == MAIN
    own = stager if is_main else replace(stager, where=where, defaults={})
    with suppress(GuestError):
        await own.run(
            log,
            ["bash" if is_main else "sh", "-c", hook.command],
            user=hook.user or where.blueprint.user,
            cwd=stager.account.workdir if is_main else where.blueprint.workdir,
            variables={},
            deadline_sec=hook.timeout_sec * stager.episode.time_factor,
        )
