"""From a Harbor task's folder to the task model."""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from appliance import digests
from appliance.documents import Toml
from appliance.errors import Finding
from appliance.taskspec.fields import labels
from appliance.taskspec.folder import INSTRUCTION, TaskFolder
from appliance.taskspec.forms.harbor import files
from appliance.taskspec.forms.harbor.manifest import (
    EnvironmentKeys,
    HealthcheckKeys,
    Manifest,
    McpKeys,
    StepKeys,
)
from appliance.taskspec.model import (
    KEEP_ALIVE,
    KERNEL_MB,
    Artifact,
    Container,
    Environment,
    Grading,
    Healthcheck,
    Hook,
    ImageSource,
    McpServer,
    Stage,
    Step,
    Task,
)
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

MANIFEST = "task.toml"
COMPOSE = "docker-compose.yaml"

_DEFINITIONS = ("Dockerfile", COMPOSE)
_CANARY = re.compile(r"(?:[^\S\n]*(?:<!--.*canary.*-->[^\S\n]*|#.*canary.*)(?:\n|\Z))*", re.I)
_BLANK_LINES = re.compile(r"(?:[^\S\n]*(?:\n|\Z))*")
_LOGS = (Artifact("/logs/artifacts"), Artifact("/logs/agent", is_restored=False))
_LEAST_STORAGE_MB = 256


class HarborFolder(TaskFolder):
    form = "harbor"

    def __init__(self, path: Path, passed: Passed) -> None:
        super().__init__(path, passed)
        self.scripts: set[str] = set()
        self._needs: dict[str, str] = {}
        self._own = self.attempt(lambda: files.scan(path)) or Tree()
        self.files = self.attempt(lambda: files.with_links_followed(path, self._own)) or self._own
        self.problems += [*self.missing([MANIFEST], []), *self.special_files()]
        self.document = toml = (
            None if self.problems else self.attempt(lambda: Toml(path / MANIFEST))
        )
        self.manifest = manifest = toml and self.attempt(lambda: toml.parse(Manifest))
        self._task = manifest and self.attempt(lambda: self._read(manifest))

    def tasks(self) -> list[Task]:
        return [self._task] if self._task and not self.problems else []

    def _read(self, manifest: Manifest) -> Task:
        keys = manifest.environment
        environment = self._environment("environment", keys, "environment")
        whole = StepKeys.model_construct(name="", verifier=manifest.verifier)
        steps = tuple(self._step(manifest, each, environment) for each in manifest.steps or [whole])
        if "trajectory.json" in self.files:
            self._needs["trajectory.json"] = "an agent that starts with a history"
        described = manifest.model_dump(mode="json", exclude_defaults=True)
        return Task(
            name=manifest.task.name if manifest.task else self.path.resolve().name,
            form=self.form,
            folder=self.path.resolve(),
            files=self.files,
            spec_hash=digests.of_value([described, [step.instruction for step in steps]]),
            labels=labels(manifest.metadata),
            environment=environment,
            steps=steps,
            counts_final_step=manifest.multi_step_reward_strategy == "final",
            mcp_servers=tuple({s.name: self._server(s) for s in keys.mcp_servers}.values()),
            skills_dir=keys.skills_dir,
            needs=self._needs,
            digest_as_harbor=partial(files.digest, self.path, self._own),
        )

    def _environment(self, table: str, keys: EnvironmentKeys, folder: str) -> Environment:
        for wanted, key, what in (
            (keys.os != "linux", "os", f"a {keys.os} machine"),
            (keys.gpus, "gpus", "a GPU"),
            (keys.tpu, "tpu", "a TPU"),
        ):
            if wanted:
                self._needs[f"{table}.{key}"] = what
        self.problems += self.missing([], [f"{folder}/{name}" for name in _DEFINITIONS])
        context = self.files.under(folder)
        is_bare = folder == "environment" and not _is_defined(context)
        image = ImageSource(context, keys.docker_image, keys.build_timeout_sec, finds_python=False)
        environment = Environment(
            key=table,
            image=image,
            cpus=keys.cpus or Environment.cpus,
            memory_mb=keys.memory_mb or Environment.memory_mb - KERNEL_MB,
            storage_mb=keys.storage_mb and max(keys.storage_mb, _LEAST_STORAGE_MB),
            variables=self.passed.expand(keys.env),
            files={".": context} if context and is_bare else {},
            container=Container(command=KEEP_ALIVE),
            network=keys.baseline,
            workdir=keys.workdir,
            healthcheck=_healthcheck(keys.healthcheck),
        )
        if COMPOSE in context:
            from appliance.taskspec.forms.harbor.compose import Compose  # YAML is slow to load

            compose = Compose(self.path / folder, context, environment, self.passed)
            environment, self._needs = compose.environment, self._needs | compose.needs
        if not (
            environment.image.reference or environment.image.dockerfile in environment.image.context
        ):
            problem = f"this file is required, unless {table}.docker_image names an image"
            self.problems.append(Finding(self.path / folder / "Dockerfile", 1, problem))
        return environment

    def _step(self, manifest: Manifest, keys: StepKeys, environment: Environment) -> Step:
        own = f"steps/{keys.name}/" if keys.name else ""
        self.problems += self.missing([own + INSTRUCTION], [f"{own}solution/solve.sh"])
        rules = [*manifest.artifacts, *keys.artifacts]
        collect = [*manifest.verifier.collect, *(keys.verifier.collect if own else ())]
        hooks = tuple(Hook(h.command, h.service, h.timeout_sec, h.user) for h in collect)
        artifacts = [Artifact(r.source, tuple(r.exclude), r.destination, r.service) for r in rules]
        artifacts += [each for each in _LOGS if each.source not in [r.source for r in rules]]
        self.problems += self._strangers(environment, artifacts, hooks)
        solution = f"{own}solution" if f"{own}solution" in self.files else "solution"
        variables = {"DEBIAN_FRONTEND": "noninteractive"} | self.passed.expand(
            manifest.solution.env
        )
        reference = self._stage([solution], "solve.sh", "/solution", variables)
        setup = self._stage([f"{own}workdir"], "setup.sh", ".", {})
        return Step(
            name=keys.name or None,
            instruction=_without_canary(self.text(own + INSTRUCTION)),
            setup=setup if setup.files else None,
            healthcheck=_healthcheck(keys.healthcheck),
            solution=reference if reference.entry in reference.files else None,
            agent_user=keys.agent.user or manifest.agent.user,
            agent_timeout_sec=keys.agent.timeout_sec or manifest.agent.timeout_sec or math.inf,
            agent_network=keys.agent.network or manifest.agent.network or environment.network,
            artifacts=tuple(artifacts),
            hooks=hooks,
            grading=self._grading(manifest, keys, own, environment),
            min_rewards=keys.min_reward,
        )

    def _grading(
        self, manifest: Manifest, step: StepKeys, own: str, solver: Environment
    ) -> Grading:
        keys, usual = step.verifier, manifest.verifier
        mode = keys.mode or usual.mode or "shared"
        environment, has_tests = solver, False
        if mode == "separate":
            environment, has_tests = self._verifier(manifest, step, own)
        if not (has_tests or self._needs.get("environment.os") or "tests/test.sh" in self.files):
            self.problems += self.missing([f"{own}tests/test.sh"], [])
        variables = self.passed.expand(usual.env | keys.env)
        folders = [] if has_tests else ["tests", f"{own}tests"]
        return Grading(
            self._stage(folders, "test.sh", "/tests", variables),
            mode,
            environment,
            keys.timeout_sec,
            keys.network or usual.network or environment.network,
            keys.user or usual.user,
        )

    def _verifier(self, manifest: Manifest, step: StepKeys, own: str) -> tuple[Environment, bool]:
        """A separate verifier's machine, and whether its image brings the tests."""
        tables = step.verifier.environment, manifest.verifier.environment
        keys = next(
            filter(None, tables), manifest.environment.model_copy(update={"healthcheck": None})
        )
        image, folder = manifest.environment.docker_image, "environment"
        for table, tests in zip(tables, (f"{own}tests", "tests"), strict=True):
            named = table.docker_image if table else None
            if named or _is_defined(self.files.under(tests)):
                image, folder = named, tests
                break
        keys = keys.model_copy(update={"docker_image": image})
        return self._environment("verifier.environment", keys, folder), folder != "environment"

    def _stage(
        self, folders: list[str], entry: str, place: str, variables: dict[str, str]
    ) -> Stage:
        """Each folder is laid over those before it."""
        for script in {f"{folder}/{entry}" for folder in folders} - self.scripts:
            self.scripts.add(script)
            self.text(script)
        merged = {name: e for folder in folders for name, e in self.files.under(folder).items()}
        return Stage(Tree(merged), entry, place, variables, merges=True)

    def _server(self, keys: McpKeys) -> McpServer:
        if keys.transport == "stdio":
            return McpServer(keys.name, (keys.command or "", *keys.args))
        headers = {name: self.passed.expand_within(value) for name, value in keys.headers.items()}
        return McpServer(keys.name, (), keys.url, keys.transport, headers)

    def _strangers(
        self, environment: Environment, artifacts: list[Artifact], hooks: tuple[Hook, ...]
    ) -> Iterator[Finding]:
        assert self.document
        known = {member.name for member in environment.members}
        for key, named in ((["artifacts"], artifacts), (["verifier", "collect"], hooks)):
            for service in {each.service for each in named} - known:
                yield self.document.finding(key, f"{COMPOSE} has no service {service}")


def _is_defined(context: Tree) -> bool:
    return any(name in context for name in _DEFINITIONS)


def _healthcheck(keys: HealthcheckKeys | None) -> Healthcheck | None:
    if not keys:
        return None
    timing = keys.model_dump(include=HealthcheckKeys.model_fields.keys() - {"command"})
    return Healthcheck(("bash", "-c", keys.command), **timing)


def _without_canary(instruction: str) -> str:
    return _BLANK_LINES.sub("", _CANARY.sub("", instruction, 1), 1)
