"""From a folder with an ALE `task.toml` to the task model."""

from collections.abc import Iterator
from pathlib import Path

from appliance import digests
from appliance.documents import Toml
from appliance.errors import Finding
from appliance.taskspec.fields import labels
from appliance.taskspec.folder import INSTRUCTION, NOT_THE_TASK, TaskFolder
from appliance.taskspec.forms.ale import includes
from appliance.taskspec.forms.ale.manifest import MachineKeys, Manifest
from appliance.taskspec.judges import judges_in
from appliance.taskspec.model import (
    ROOT_ONLY,
    Artifact,
    Environment,
    Grading,
    ImageSource,
    McpServer,
    Network,
    Stage,
    Step,
    Task,
)
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

MANIFEST = "task.toml"
DOCKERFILE = "environment/Dockerfile"
SETUP = "environment/setup/setup.sh"
SOLUTION = "solution/solve.sh"
TESTS = "tests/test.sh"
VERIFIER_DOCKERFILE = "tests/Dockerfile"

_RESERVED = ("agent-judge.jsonl", "llm-judge.jsonl", "trajectory.json")


class AleFolder(TaskFolder):
    form = "ale"
    scripts = (SETUP, SOLUTION, TESTS)

    def __init__(self, path: Path, passed: Passed) -> None:
        super().__init__(path, passed)
        own = self.attempt(lambda: Tree.scan(path, skip=NOT_THE_TASK)) or Tree()
        self.files, unresolved = self.attempt(lambda: includes.resolve(path, own)) or (own, [])
        optional = (DOCKERFILE, SETUP, VERIFIER_DOCKERFILE, includes.FILE)
        self.problems += [
            *unresolved,
            *self.missing((MANIFEST, INSTRUCTION, SOLUTION, TESTS), optional),
            *self.special_files(),
            *self.links_out_of_stages(f"use {includes.FILE}"),
        ]
        self.document = toml = self.attempt(lambda: Toml(path / MANIFEST))
        self.manifest = toml and self.attempt(lambda: toml.parse(Manifest))
        self._instruction = self.text(INSTRUCTION)
        for script in self.scripts:
            self.text(script)
        if toml and self.manifest:
            self.problems += self._contradictions(toml, self.manifest)

    def tasks(self) -> list[Task]:
        if self.problems or not (manifest := self.manifest):
            return []
        keys = manifest.environment
        environment = Environment(
            "environment",
            _image(keys, self.files.under("environment").without("setup")),
            keys.cpus or Environment.cpus,
            keys.memory_mb or Environment.memory_mb,
            keys.storage_mb,
            self.passed.expand(keys.env),
        )
        servers = tuple(
            McpServer(server.name, (server.command, *server.args))
            if server.command
            else McpServer(server.name, url=server.url, transport="streamable-http")
            for server in keys.mcp_servers
        )
        task = Task(
            name=manifest.task.name,
            form=self.form,
            folder=self.path.resolve(),
            files=self.files,
            spec_hash=digests.of_value([manifest.model_dump(mode="json"), self._instruction]),
            labels=labels(manifest.metadata),
            environment=environment,
            steps=(self._step(manifest, environment),),
            mcp_servers=servers,
            skills_dir=keys.skills_dir,
            needs=_needs(manifest) | judges_in(self.files, "tests"),
        )
        return [task]

    def _step(self, manifest: Manifest, environment: Environment) -> Step:
        setup = Stage(self.files.under("environment/setup"), "setup.sh", f"{ROOT_ONLY}/setup")
        variables = self.passed.expand(manifest.solution.env)
        return Step(
            instruction=self._instruction,
            setup=setup if SETUP in self.files else None,
            solution=Stage(self.files.under("solution"), "solve.sh", "~/.ale-solution", variables),
            agent_user=manifest.agent.user,
            agent_sudo=manifest.agent.sudo,
            agent_timeout_sec=manifest.agent.timeout_sec,
            agent_network=manifest.agent.network or manifest.environment.network or Network(),
            artifacts=tuple(Artifact(a.source, tuple(a.exclude)) for a in manifest.artifacts),
            grading=self._grading(manifest, environment),
        )

    def _grading(self, manifest: Manifest, solver: Environment) -> Grading:
        verifier, tests = manifest.verifier, self.files.under("tests")
        keys = verifier.environment or MachineKeys()
        has_own_image = keys.docker_image or VERIFIER_DOCKERFILE in self.files
        environment = Environment(
            "verifier.environment",
            _image(keys, tests) if has_own_image else solver.image,
            keys.cpus or solver.cpus,
            keys.memory_mb or solver.memory_mb,
            keys.storage_mb or solver.storage_mb,
            self.passed.expand(keys.env) if verifier.environment else solver.variables,
        )
        variables = self.passed.expand(verifier.env)
        baseline = verifier.environment or manifest.environment
        return Grading(
            Stage(tests.without(*_RESERVED), "test.sh", f"{ROOT_ONLY}/tests", variables),
            verifier.mode,
            environment,
            verifier.timeout_sec,
            verifier.network or baseline.network or Network(),
        )

    def _contradictions(self, toml: Toml, manifest: Manifest) -> Iterator[Finding]:
        environment, verifier = manifest.environment, manifest.verifier
        if not (DOCKERFILE in self.files or environment.docker_image or environment.vm_image):
            problem = "this file is required, unless environment.docker_image names an image"
            yield Finding(self.path / DOCKERFILE, 1, problem)
        if verifier.mode != "separate":
            problem = 'needs verifier.environment_mode = "separate"'
            if verifier.environment:
                yield toml.finding(["verifier", "environment"], problem)
            if VERIFIER_DOCKERFILE in self.files:
                yield Finding(self.path / VERIFIER_DOCKERFILE, 1, problem)
        networked = {"agent": manifest.agent, "environment": environment, "verifier": verifier}
        for table, keys in (networked | {"verifier.environment": verifier.environment}).items():
            if keys and (keys.network_mode == "allowlist") != bool(keys.allowed_hosts):
                problem = 'is given when network_mode is "allowlist", and only then'
                yield toml.finding([*table.split("."), "allowed_hosts"], problem)
        if len({server.name for server in environment.mcp_servers}) < len(environment.mcp_servers):
            yield toml.finding(["environment", "mcp_servers"], "two servers have the same name")


def _image(keys: MachineKeys, context: Tree) -> ImageSource:
    if keys.docker_image:
        return ImageSource(reference=keys.docker_image, timeout_sec=keys.build_timeout_sec)
    return ImageSource(context, timeout_sec=keys.build_timeout_sec)


def _needs(manifest: Manifest) -> dict[str, str]:
    environment = manifest.environment
    verifier = manifest.verifier.environment or MachineKeys()
    asked: list[tuple[object, str, str]] = [
        (environment.os != "linux", "environment.os", f"a {environment.os} machine"),
    ]
    for table, keys in (("environment", environment), ("verifier.environment", verifier)):
        asked += [
            (keys.gpus, f"{table}.gpus", "a GPU"),
            (keys.vm, f"{table}.vm", "an imported disk"),
            (keys.vm_base, f"{table}.vm_base", "an imported disk"),
            (keys.vm_image, f"{table}.vm_image", "an imported disk"),
        ]
    return {key: what for wanted, key, what in asked if wanted}
