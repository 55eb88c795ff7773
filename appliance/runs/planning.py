"""From an experiment to its episodes. Whatever can be refused without a machine is refused here."""

import re
import secrets
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from appliance import digests
from appliance.documents import write_json
from appliance.episode.evidence import Retention
from appliance.errors import AleError, RefusedError
from appliance.harnesses.agent import Agent
from appliance.harnesses.choose import ModelChoice, choose_agent
from appliance.host.state import State
from appliance.network.gateway import prices
from appliance.policy.admission import admit
from appliance.policy.caps import Site, passed_variables
from appliance.policy.model import Policy, load_policy
from appliance.records.runlock import Budget, TaskSetIdentity
from appliance.runs import manifest
from appliance.runs.experiment import MOST_EPISODES, Agents, Experiment
from appliance.runs.manifest import Manifest, PlannedAgent, PlannedTask, read_manifest
from appliance.runs.slot import Slot
from appliance.taskspec.load import load_tasks
from appliance.taskspec.model import Task
from appliance.taskspec.sets import TaskSet, load_set


def run_folder(runs_dir: Path, run_id: str | None = None, prefix: str = "") -> Path:
    if run_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", run_id):
        raise AleError(f"{run_id!r} cannot name a run; use letters, digits and ._-")
    return runs_dir / (run_id or prefix + secrets.token_hex(4))


@dataclass(frozen=True)
class Plan:
    folder: Path
    manifest: Manifest
    policy: Policy
    tasks: list[Task]
    agents: list[Agent]
    task_set: TaskSet | None

    @property
    def experiment(self) -> Experiment:
        return self.manifest.experiment

    def slots(self) -> list[Slot]:
        kept, of_set = Retention(self.experiment.keep, self.experiment.pin), None
        if chosen := self.task_set:
            of_set = TaskSetIdentity(
                name=chosen.name,
                version=chosen.version,
                digest=chosen.digest,
                private=chosen.private,
            )
        planned = self.manifest.slots()
        return [Slot(id, self.tasks[t], self.agents[a], kept, of_set) for id, t, a in planned]

    def save(self) -> None:
        write_json(self.folder / manifest.FILE, self.manifest)
        if self.task_set:
            self.task_set.write(self.folder / manifest.TASK_SET)


def make_plan(experiment: Experiment, folder: Path, state: State, *, resume: bool = True) -> Plan:
    """Episodes of the same tasks and agents keep their slots, and so are not run twice."""
    policy = load_policy(experiment.policy).with_lab_hosts(experiment.allow_hosts)
    for site in policy.sites:
        _require_within(site, experiment)
    tasks, task_set = _tasks(experiment)
    if before := read_manifest(folder):
        sys.path.append(str(before.directory))
    agents = _agents(experiment, state)
    servers = [agent.model.provider.base_url for agent in agents.values() if agent.model]
    for site in policy.sites:
        site.require_allowed("the model's server", "flags.model_servers", servers)
    for task in tasks:
        admit(task, policy)
        for agent in agents.values():
            _require_suited(task, agent)
    described = Manifest(
        created_at=before.created_at if before else datetime.now(UTC),
        directory=before.directory if before else Path.cwd(),
        experiment=experiment,
        salt=before.salt if before and resume else secrets.token_hex(8),
        tasks=[_planned(task) for task in tasks],
        agents=[PlannedAgent(label=agent.label, identity=key) for key, agent in agents.items()],
    )
    if described.planned > MOST_EPISODES:
        raise RefusedError(
            f"{described.planned:,} episodes are over the limit of {MOST_EPISODES:,}"
        )
    return Plan(folder, described, policy, tasks, list(agents.values()), task_set)


def _require_within(site: Site, experiment: Experiment) -> None:
    if experiment.allow_emulation:
        site.require_permitted("--allow-emulation", "allow_emulation")
    for harness in (name for table in experiment.agents for name in table.harness):
        if ":" in harness and not harness.lower().startswith("script:"):
            site.require_permitted(f"--agent {harness}", "own_harnesses")


def _tasks(experiment: Experiment) -> tuple[list[Task], TaskSet | None]:
    paths, task_set = list(map(Path, experiment.tasks)), None
    if experiment.task_set:
        task_set = load_set(file := Path(experiment.task_set))
        paths = paths or [file.parent / member.path for member in task_set.tasks]
    if not paths:
        raise AleError("there is nothing to run; name tasks, a task set, an experiment or a run")
    tasks = load_tasks(paths, passed_variables(experiment.env))
    for task in tasks:
        if task_set:
            task_set.require_member(task)
    return tasks, task_set


def _agents(experiment: Experiment, state: State) -> dict[str, Agent]:
    if not experiment.agents:
        raise AleError("there is no agent; name one with --agent")
    agents = {}
    for table in experiment.agents:
        for harness, model, effort in table.combinations():
            choice = _choice(table, model, effort, experiment, is_alone=len(experiment.agents) == 1)
            agent = choose_agent(harness, choice, state.root)
            if agent.model and experiment.budget.max_cost_usd and not agent.model.price:
                raise RefusedError(
                    f"the price of {model} is unknown, so the run's budget cannot be kept; "
                    f"add it to {state.root / prices.FILE}"
                )
            served = agent.model and [
                agent.model.provider.base_url,
                agent.model.budget.model_dump(),
            ]
            identity = [agent.harness.name, agent.harness.integrity, agent.label, served]
            agents[digests.of_value(identity)] = agent
    return agents


def _choice(
    table: Agents, model: str | None, effort: str | None, experiment: Experiment, *, is_alone: bool
) -> ModelChoice:
    """Beside other agents, one with no model is not held to the limits on models."""
    limits = Budget(**experiment.limits.model_dump()) if model or is_alone else Budget()
    return ModelChoice(
        model,
        table.base_url,
        table.api_key_env,
        table.dialect,
        effort,
        table.context_tokens,
        limits,
    )


def _require_suited(task: Task, agent: Agent) -> None:
    if agent.harness.is_reference and not task.has_reference:
        raise RefusedError(f"{task.name} has no solution/solve.sh for {agent.harness.name} to run")
    for server in task.mcp_servers:
        if server.transport not in agent.harness.mcp_transports:
            raise RefusedError(
                f"{task.name} has the MCP server {server.name}, whose transport, "
                f"{server.transport}, {agent.harness.name} does not speak"
            )
    if (has := task.environment.machine_memory_mb) < (needs := agent.harness.least_memory_mb):
        raise RefusedError(
            f"{task.name} has an environment.memory_mb of {has}, "
            f"and {agent.harness.name} alone needs {needs}; raise it, or use builtin"
        )


def _planned(task: Task) -> PlannedTask:
    identity = digests.of_value([task.spec_hash, task.content_digest, task.assets_digest])
    return PlannedTask(name=task.name, identity=identity)
