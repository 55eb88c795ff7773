"""Grade a machine that the agent never touched, to learn what the grader does without it."""

from contextlib import suppress

from appliance.documents import write_json
from appliance.episode import setup
from appliance.episode.artifacts import Collector
from appliance.episode.blueprints import Blueprints
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work
from appliance.episode.grader import Graded, run_grader
from appliance.episode.hooks import run_hooks
from appliance.episode.networks import networked
from appliance.episode.provision import provision
from appliance.episode.stages import Stager
from appliance.errors import GuestError, TaskError
from appliance.harnesses.oracle import Solving
from appliance.records import trajectory
from appliance.taskspec.model import Step
from appliance.vm.payload import Payload
from appliance.vm.snapshots import DISK


async def grade_untouched(
    episode: Episode, blueprints: Blueprints, but_for: Payload | None = None
) -> Graded:
    return await _grade_afresh(
        episode, blueprints, "toolchain" if but_for else "untouched", but_for
    )


async def grade_reference(episode: Episode, blueprints: Blueprints) -> Graded:
    """After the task's own solution."""
    return await _grade_afresh(episode, blueprints, "reference", is_solved=True)


async def _grade_afresh(
    episode: Episode,
    blueprints: Blueprints,
    role: str,
    added: Payload | None = None,
    *,
    is_solved: bool = False,
) -> Graded:
    role = _unused(episode, role)
    where, log = await provision(episode, role, blueprints.solver), f"{role}-setup"
    first, *later = episode.task.steps[: episode.task.steps.index(episode.step) + 1]
    stager = Stager(episode, where, await setup.agent_account(episode, first, where))
    await setup.start(stager, log)
    await setup.prepare(stager, first, log)
    if added:
        await where.machine.put(added)
    await where.machine.begin_agent()
    for before, step in zip([first, *later], [*later, None], strict=True):
        if is_solved:
            await _solve(stager, before, role)
        if step:
            with suppress(TaskError):  # it may need an earlier step's work
                stager = Stager(episode, where, await setup.agent_account(episode, step, where))
                await setup.prepare(stager, step, log)
    return await run_grader(episode, blueprints, await _work(stager, role), f"{role}-verifier")


def _unused(episode: Episode, role: str) -> str:
    used = sum(
        machine.step == episode.step.name and machine.role.rstrip("0123456789") == role
        for machine in episode.lock.machines
    )
    return f"{role}{used + 1}" if used else role


async def _solve(stager: Stager, step: Step, log: str) -> None:
    if not step.solution:
        return
    most = stager.episode.engine.policy.rules.time.max_agent_sec
    solving = Solving.of(step.solution, stager.account)
    with suppress(GuestError):
        await stager.where.machine.put(solving.payload)
        async with networked(stager, "agent", step.agent_network) as online:
            await online.run(
                log,
                solving.argv,
                user=stager.account.login,
                cwd=solving.cwd,
                variables=solving.variables,
                deadline_sec=min(step.agent_timeout_sec, most) * stager.episode.time_factor,
            )


async def _work(stager: Stager, role: str) -> Work:
    episode, where = stager.episode, stager.where
    scratch = episode.held.enter_context(episode.engine.state.workspace.directory())
    await run_hooks(stager, f"{role}-collect")
    await where.machine.settle()
    await where.machine.snapshot(scratch / DISK, memory=None)
    collector = Collector(episode, stager.account.workdir, scratch / "artifacts")
    for name, member in where.members.items():
        if collector.wants(name):
            await collector.collect(name, member.machine)
    idle = scratch / trajectory.FILE
    write_json(idle, trajectory.untouched(episode.lock.agent, episode.step.instruction))
    return Work(stager.account, scratch / DISK, collector.finish(), where, idle)
