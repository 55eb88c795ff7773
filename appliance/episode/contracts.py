"""What a grader of each form is given, how it is started, and where its verdict is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from appliance.episode import provenance, verdict
from appliance.episode.evidence import Work
from appliance.episode.stages import Stager
from appliance.episode.verdict import Verdict
from appliance.records import trajectory
from appliance.taskspec.model import Artifact, Form
from appliance.taskspec.systems import interpreter
from appliance.vm.payload import Payload

_OUTPUT = "/logs/verifier"
_TRAJECTORY = f"/logs/agent/{trajectory.FILE}"


@dataclass(frozen=True)
class Contract:
    argv: list[str]
    user: str
    cwd: str
    variables: Mapping[str, str]
    outputs: list[Artifact]
    read: Callable[[Path], Verdict]
    private: list[str]
    """The grader's own folders."""
    library: list[str] = field(default_factory=list)
    """Where `ale_verify` is, which anyone may read."""
    minds_exit_code: bool = True


async def _hide(stager: Stager, kept: list[str], emptied: list[str], files: list[str]) -> bool:
    """Put a shared grader where the processes of an agent that was root cannot follow."""
    episode, account = stager.episode, stager.account
    blueprint, mode = stager.where.blueprint, episode.step.grading.mode
    was_root = blueprint.environment.container or account.sudo or not account.uid
    if blueprint.image.record.computer:
        # Whoever has the keyboard of a whole system may have made themselves its administrator.
        if mode != "separate" and (was_root or blueprint.has_desktop):
            episode.waive("imported.exposed_tests")
        return False
    if not (mode == "shared" and was_root):
        return False
    if episode.engine.policy.rules.verification.expose_tests:
        episode.waive("verification.expose_tests")
        await stager.where.machine.partition([], [], [], is_hidden=False)
        return False
    await stager.where.machine.partition(kept, emptied, files)
    return True


async def _harbor(stager: Stager, work: Work, payload: Payload, deadline_sec: float) -> Contract:
    grading, blueprint = stager.episode.step.grading, stager.where.blueprint
    folder, script = grading.tests.folder, f"{grading.tests.folder}/{grading.tests.entry}"
    if not await _hide(stager, [folder], [_OUTPUT], [_TRAJECTORY]):
        payload.replace(_OUTPUT)
    payload.add_stage(folder, grading.tests)
    payload.add_directory(_OUTPUT, 0o777)
    payload.add_copy(_TRAJECTORY, work.trajectory, 0o644)
    payload.make_executable(script)
    return Contract(
        argv=["bash", "-c", script],
        user=grading.user or blueprint.user,
        cwd=blueprint.environment.workdir or blueprint.workdir,
        variables=grading.tests.variables,
        outputs=[Artifact(_OUTPUT)],
        read=verdict.read_harbor_rewards,
        private=[folder, _OUTPUT],
        minds_exit_code=False,
    )


async def _ale(stager: Stager, work: Work, payload: Payload, deadline_sec: float) -> Contract:
    step, python = stager.episode.step, stager.where.blueprint.image.record.config.python
    stage, folder = step.grading.tests, step.grading.tests.folder
    system = stager.where.machine.system
    library = [f"{python.site_packages}/ale_verify"] if python else []
    is_hidden = await _hide(stager, [], [folder, _OUTPUT, *library], [])
    payload.add_directory(system.root_only, 0o700)
    payload.add_stage(folder, stage)
    payload.add_text(f"{folder}/instruction.md", step.instruction)
    payload.add_text(f"{folder}/config.json", "{}\n")
    payload.add_copy(f"{folder}/{trajectory.FILE}", work.trajectory, 0o644)
    for place in library:
        payload.add_tree(place, provenance.grader_library())
    payload.add_directory("/logs", 0o700 if system.os == "windows" else 0o755)
    payload.replace(_OUTPUT)
    payload.add_directory(_OUTPUT, 0o700)
    if is_hidden:  # those are new and empty, and cannot be removed
        payload.replaces = [p for p in payload.replaces if p not in (folder, _OUTPUT, *library)]
    variables = {
        **stage.variables_in(folder),
        **({"ALE_VERIFY_PYTHON": python.program} if python else {}),
        "ALE_TRAJECTORY_PATH": f"{folder}/{trajectory.FILE}",
        "ALE_TASK_INSTRUCTION_PATH": f"{folder}/instruction.md",
        "ALE_VERIFY_CONFIG_PATH": f"{folder}/config.json",
        "ALE_VERIFY_DEADLINE_SECONDS": str(int(deadline_sec)),
    }
    argv, outputs = interpreter(stage.entry), [Artifact(_OUTPUT)]
    return Contract(
        argv, "root", folder, variables, outputs, verdict.read_verdict, [folder, _OUTPUT], library
    )


async def _ale_yaml(stager: Stager, work: Work, payload: Payload, deadline_sec: float) -> Contract:
    usual = await _ale(stager, work, payload, deadline_sec)
    rewards, record = (f"{usual.cwd}/{n}" for n in (verdict.NAMED_REWARDS, verdict.VERIFICATION))
    variables = {
        **usual.variables,
        "ALE_VERDICT_PATH": rewards,
        "ALE_VERIFICATION_PATH": record,
        "ALE_TASK_PARAMETERS_PATH": f"{usual.cwd}/parameters.json",
    }
    outputs = [*usual.outputs, Artifact(rewards), Artifact(record)]
    return replace(usual, variables=variables, outputs=outputs, read=verdict.read_named_rewards)


BY_FORM: Mapping[Form, Callable[[Stager, Work, Payload, float], Awaitable[Contract]]] = {
    "ale": _ale,
    "ale-yaml": _ale_yaml,
    "harbor": _harbor,
}
"""Each adds the grader's files to the payload."""
