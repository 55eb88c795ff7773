"""The three audits: of this host, of a task, and of an episode."""

from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

from appliance.audit import episode, guest, report
from appliance.audit.cheats import try_cheats
from appliance.audit.findings import Audit, Check
from appliance.audit.leaks import search_image
from appliance.audit.qemu import Qemu
from appliance.audit.rehearsal import Rehearsal
from appliance.audit.specimen import Specimen
from appliance.episode import provenance
from appliance.errors import RefusedError
from appliance.imaging import recipes
from appliance.records import runlock
from appliance.records.stored import Stored
from appliance.runs.building import build_log
from appliance.taskspec.model import Task
from appliance.vm import disks
from appliance.vm.disks import Disks


async def audit_host(rehearsal: Rehearsal) -> Audit:
    rules = rehearsal.engine.policy.rules
    with rehearsal.engine.state.workspace.directory() as scratch:
        privileges = [False, True] if "harbor" in rules.agent.root else [False]
        specimens = [Specimen.write(scratch, rules, as_root=each) for each in privileges]
        checks = await examine_qemu(rehearsal, specimens[0].task)
        for specimen in specimens:
            checks += await guest.probe(rehearsal, specimen)
            checks += await try_cheats(rehearsal, specimen.task, specimen.side)
    return _conclude(rehearsal, "this host", checks)


async def audit_task(rehearsal: Rehearsal, task: Task) -> Audit:
    if task.environment.os == "windows":
        raise RefusedError(
            "the audit's search and its cheats are for Linux; audit an episode instead"
        )
    checks = [*await search_image(rehearsal, task), *await try_cheats(rehearsal, task, "task")]
    return _conclude(rehearsal, f"the task {task.name}", checks)


async def audit_episode(rehearsal: Rehearsal, folder: Path) -> Audit:
    stored = Stored(folder)
    checks = list(episode.examine(stored, rehearsal.engine.keyring.trusted()))
    policy = stored.lock.policy if checks[0].outcome == "pass" else None
    return _conclude(rehearsal, f"the episode {stored.id}", checks, policy)


async def examine_qemu(rehearsal: Rehearsal, task: Task) -> list[Check]:
    """Two machines are started as a task's are, and one is asked about the other."""
    engine, log = rehearsal.engine, build_log(rehearsal.listener)
    hypervisor = await engine.hypervisor(log)
    template = await hypervisor.template(hypervisor.shape(1, task.environment.machine_memory_mb))
    async with AsyncExitStack() as stack:
        base = await stack.enter_async_context(engine.library.recipe(recipes.BASE, log))
        own = Disks.of(base, await stack.enter_async_context(disks.blank(engine.state, 256)))
        one, other = [
            await stack.enter_async_context(hypervisor.machine(template.origin, own)) for _ in "ab"
        ]
        tests = [entry.source for entry in task.steps[0].grading.tests.files.values()]
        return list(Qemu(one).examine(engine.state, other, tests))


def _conclude(
    rehearsal: Rehearsal,
    subject: str,
    checks: list[Check],
    policy: runlock.AppliedPolicy | None = None,
) -> Audit:
    audit = Audit(
        id=rehearsal.folder.name,
        subject=subject,
        made_at=datetime.now(UTC),
        framework=provenance.of_framework(),
        policy=policy or provenance.of_policy(rehearsal.engine.policy),
        checks=checks,
    )
    report.write(rehearsal.folder, audit, rehearsal.engine.signing_key)
    return audit
