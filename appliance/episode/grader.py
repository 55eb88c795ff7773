"""Put a task's grader in a machine, run it, and read its verdict."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance import limits
from appliance.episode import provenance
from appliance.episode.episode import Episode
from appliance.episode.evidence import Work
from appliance.episode.networks import networked
from appliance.episode.provision import Blueprints, TaskMachine, provision
from appliance.episode.stages import ROOT_ONLY, Stager
from appliance.episode.verdict import Verdict, read_verdict
from appliance.errors import GraderError, GuestError
from appliance.records import trajectory
from appliance.taskspec.model import Artifact
from appliance.vm.machine import Machine
from appliance.vm.payload import Payload

_TESTS = f"{ROOT_ONLY}/tests"
_OUTPUT = "/logs/verifier"
_RESERVED = ("agent-judge.jsonl", "llm-judge.jsonl", trajectory.FILE)


async def run_grader(episode: Episode, blueprints: Blueprints, work: Work, role: str) -> Verdict:
    """Raises GraderError if there is no verdict. `role` names the machine and the logs."""
    try:
        where = await _machine_for(episode, blueprints, work, role)
        try:
            return await _grade_in(Stager(episode, where, work.account), work, role)
        finally:
            await where.release()
    except GuestError as error:
        raise GraderError(f"grading could not finish: {error}") from None


async def _machine_for(
    episode: Episode, blueprints: Blueprints, work: Work, role: str
) -> TaskMachine:
    mode = episode.task.verify_mode
    if work.live:
        if mode == "shared":
            return work.live
        await work.live.release()
    scratch = None if mode == "separate" else work.disk
    return await provision(episode, role, blueprints.verifier, scratch)


async def _grade_in(stager: Stager, work: Work, role: str) -> Verdict:
    episode, machine = stager.episode, stager.where.machine
    stage = episode.task.tests
    python = stager.where.blueprint.image.record.config.python
    await machine.put(_payload(stager, work))
    deadline = episode.deadline("verify", episode.task.verify_timeout_sec)
    variables = {
        **stage.variables,
        **({"ALE_VERIFY_PYTHON": python.program} if python else {}),
        "ALE_TRAJECTORY_PATH": f"{_TESTS}/{trajectory.FILE}",
        "ALE_STAGE_DIR": _TESTS,
        "ALE_TASK_INSTRUCTION_PATH": f"{_TESTS}/instruction.md",
        "ALE_VERIFY_CONFIG_PATH": f"{_TESTS}/config.json",
        "ALE_VERIFY_DEADLINE_SECONDS": str(int(deadline)),
    }
    argv = ["bash", stage.entry]
    async with networked(stager, "verify", episode.task.verify_network) as online:
        ending = await online.run(
            role, argv, user="root", cwd=_TESTS, variables=variables, deadline_sec=deadline
        )
    if not ending.succeeded:
        raise GraderError(ending.explain(f"the grader ({stage.entry})"))

    return read_verdict(await _fetch_output(episode, machine, episode.file(f"logs/{role}")))


async def _fetch_output(episode: Episode, machine: Machine, kept: Path) -> Path:
    most = episode.engine.policy.rules.output.artifacts_mb * limits.MIB
    with TemporaryDirectory(dir=kept.parent) as arriving:
        got = await machine.fetch([Artifact(_OUTPUT)], Path(arriving), most)
        if got.limit_reached:
            raise GraderError(f"the grader left {got.limit_reached} in {_OUTPUT}")
        if got.entries:
            Path(arriving, got.entries[0].stored_path).rename(kept)
    return kept


def _payload(stager: Stager, work: Work) -> Payload:
    task = stager.episode.task
    payload = Payload()
    if task.verify_mode == "separate":
        work.artifacts.add_to(payload)
    payload.add_directory(ROOT_ONLY, 0o700)
    payload.add_stage(_TESTS, replace(task.tests, files=task.tests.files.without(*_RESERVED)))
    payload.add_text(f"{_TESTS}/instruction.md", task.instruction)
    payload.add_text(f"{_TESTS}/config.json", "{}\n")
    payload.add_copy(f"{_TESTS}/{trajectory.FILE}", work.trajectory, 0o644)
    if python := stager.where.blueprint.image.record.config.python:
        payload.add_tree(f"{python.site_packages}/ale_verify", provenance.grader_library())
    payload.add_directory("/logs")
    payload.replace(_OUTPUT)
    payload.add_directory(_OUTPUT, 0o700)
    return payload
