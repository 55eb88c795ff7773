"""From a folder with an ALE `task.toml` to the task model."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from appliance import digests
from appliance.documents import Toml
from appliance.errors import Finding, InvalidFileError
from appliance.taskspec.assets import Asset
from appliance.taskspec.fields import labels
from appliance.taskspec.folder import INSTRUCTION, NOT_THE_TASK, TaskFolder
from appliance.taskspec.forms.ale import includes, services
from appliance.taskspec.forms.ale.manifest import MachineKeys, Manifest
from appliance.taskspec.judges import judges_in
from appliance.taskspec.model import (
    MAIN,
    Artifact,
    Environment,
    Grading,
    ImageSource,
    McpServer,
    Network,
    Stage,
    Step,
    Task,
    VerifyMode,
)
from appliance.taskspec.systems import LINUX, SYSTEMS
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

MANIFEST = "task.toml"
DOCKERFILE = "environment/Dockerfile"
BUILD = "environment/build.sh"
SETUP = "environment/setup/setup.sh"
SOLUTION = "solution/solve.sh"
TESTS = "tests/test.sh"
VERIFIER_DOCKERFILE = "tests/Dockerfile"

_RESERVED = ("agent-judge.jsonl", "llm-judge.jsonl", "trajectory.json")


class AleFolder(TaskFolder):
    form = "ale"

    def __init__(self, path: Path, passed: Passed) -> None:
        super().__init__(path, passed)
        own = self.attempt(lambda: Tree.scan(path, skip=NOT_THE_TASK)) or Tree()
        self._resolved = self.attempt(lambda: includes.resolve(path, own)) or includes.Resolved(own)
        self.files = self._resolved.files
        self.document = toml = self.attempt(lambda: Toml(path / MANIFEST))
        self.manifest = toml and self.attempt(lambda: toml.parse(Manifest))
        self._system = SYSTEMS.get(self.manifest.environment.os if self.manifest else "", LINUX)
        stems = (name.removesuffix(".sh") for name in (BUILD, SETUP, SOLUTION, TESTS))
        self._build, *self.scripts = (self.script_named(stem, self._system) for stem in stems)
        self._setup, self._solution, self._tests = self.scripts
        optional = (DOCKERFILE, self._setup, VERIFIER_DOCKERFILE, includes.FILE)
        required = [MANIFEST, INSTRUCTION, self._tests]
        if not (self.manifest and self.manifest.solution.unknown):
            required.append(self._solution)
        if self.manifest:
            required += map(services.dockerfile_of, self.manifest.environment.services)
        self.problems += [
            *self._resolved.problems,
            *self.missing(required, optional),
            *self.special_files(),
            *self.links_out_of_stages(f"use {includes.FILE}"),
        ]
        self._instruction = self.text(INSTRUCTION)
        for script in self.scripts:
            self.text(script)
        if toml and self.manifest:
            self.problems += self._contradictions(toml, self.manifest)

    def declared_assets(self) -> list[Asset]:
        if self.problems:
            raise InvalidFileError(self.problems)
        return self._resolved.assets

    def tasks(self) -> list[Task]:
        if self.problems or not (manifest := self.manifest):
            return []
        keys = manifest.environment
        environment = Environment(
            "environment",
            self._image(keys, "environment"),
            keys.cpus or Environment.cpus,
            keys.memory_mb or Environment.memory_mb,
            keys.storage_mb,
            self.passed.expand(keys.env),
            sidecars=tuple(
                services.environment_of(each, self.files, self.passed) for each in keys.services
            ),
            os=self._system.os,
            gpus=keys.gpus,
            gpu_types=tuple(keys.gpu_types),
            licences=tuple(keys.licences),
        )
        servers = tuple(
            McpServer(server.name, (server.command, *server.args))
            if server.command
            else McpServer(server.name, url=server.url, transport="streamable-http")
            for server in keys.mcp_servers
        )
        # A service's settings are the rules of the game, so they are part of the task's version.
        settings = [dict(each.variables) for each in environment.sidecars]
        described = [manifest.model_dump(mode="json"), self._instruction, *settings]
        task = Task(
            name=manifest.task.name,
            form=self.form,
            folder=self.path.resolve(),
            files=self.files,
            spec_hash=digests.of_value(described),
            labels=labels(manifest.metadata),
            environment=environment,
            steps=(self._step(manifest, environment),),
            mcp_servers=servers,
            skills_dir=keys.skills_dir,
            needs=_needs(manifest) | judges_in(self.files, "tests"),
            lacks_assets=self._resolved.lacks_assets,
        )
        return [task]

    def _step(self, manifest: Manifest, environment: Environment) -> Step:
        setup = self._stage(self._setup, f"{self._system.root_only}/setup", {})
        solution = self._stage(self._solution, "~/.ale-solution", manifest.solution.env)
        portable = self._system.portable
        return Step(
            instruction=self._instruction,
            setup=setup if self._setup in self.files else None,
            solution=None if manifest.solution.unknown else solution,
            agent_user=manifest.agent.user,
            agent_sudo=manifest.agent.sudo,
            agent_timeout_sec=manifest.agent.timeout_sec,
            agent_network=manifest.agent.network or manifest.environment.network or Network(),
            artifacts=tuple(
                Artifact(
                    portable(a.source), tuple(map(portable, a.exclude)), service=a.service or MAIN
                )
                for a in manifest.artifacts
            ),
            grading=self._grading(manifest, environment),
        )

    def _stage(self, script: str, folder: str, variables: dict[str, str]) -> Stage:
        own, _, entry = script.rpartition("/")
        return Stage(self.files.under(own), entry, folder, self.passed.expand(variables))

    def _image(self, keys: MachineKeys, folder: str) -> ImageSource:
        context, seconds = self.files.under(folder), keys.build_timeout_sec
        if folder == "environment":
            context = context.without("setup")
        if keys.imported:
            has_layer = folder == "environment" and self._build in self.files
            script = self._build.rpartition("/")[2] if has_layer else None
            return ImageSource(context, timeout_sec=seconds, imported=keys.imported, script=script)
        if keys.docker_image:
            return ImageSource(reference=keys.docker_image, timeout_sec=seconds)
        return ImageSource(context, timeout_sec=seconds)

    def _grading(self, manifest: Manifest, solver: Environment) -> Grading:
        verifier, keys = manifest.verifier, manifest.verifier.environment or MachineKeys()
        has_own_image = keys.imported or keys.docker_image or VERIFIER_DOCKERFILE in self.files
        environment = replace(
            solver,
            key="verifier.environment",
            sidecars=(),
            image=self._image(keys, "tests") if has_own_image else solver.image,
            cpus=keys.cpus or solver.cpus,
            memory_mb=keys.memory_mb or solver.memory_mb,
            storage_mb=keys.storage_mb or solver.storage_mb,
        )
        if verifier.environment:
            environment = replace(
                environment,
                variables=self.passed.expand(keys.env),
                gpus=keys.gpus,
                gpu_types=tuple(keys.gpu_types),
                licences=tuple(keys.licences),
            )
        tests = self._stage(self._tests, f"{self._system.root_only}/tests", verifier.env)
        baseline = verifier.environment or manifest.environment
        return Grading(
            replace(tests, files=tests.files.without(*_RESERVED)),
            self._mode(manifest),
            environment,
            verifier.timeout_sec,
            verifier.network or baseline.network or Network(),
        )

    def _mode(self, manifest: Manifest) -> VerifyMode:
        """An imported image cannot guard a shared grader, so it has its own machine if it can."""
        needs_only_artifacts = manifest.artifacts and self._setup not in self.files
        is_open = manifest.environment.imported and not manifest.verifier.environment_mode
        return "separate" if is_open and needs_only_artifacts else manifest.verifier.mode

    def _contradictions(self, toml: Toml, manifest: Manifest) -> Iterator[Finding]:
        environment, verifier = manifest.environment, manifest.verifier
        yield from self._about_the_image(toml, manifest)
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
        if manifest.solution.unknown and self._solution in self.files:
            yield toml.finding(["solution", "unknown"], f"the task has {self._solution}")
        yield from services.contradictions(toml, manifest)

    def _about_the_image(self, toml: Toml, manifest: Manifest) -> Iterator[Finding]:
        keys = manifest.environment
        is_built = DOCKERFILE in self.files or keys.docker_image
        if keys.imported and is_built:
            problem = f"an imported image takes no Dockerfile or docker_image; use {self._build}"
            yield toml.finding(["environment", "vm_image" if keys.vm_image else "vm_base"], problem)
        elif keys.os == "windows" and not keys.imported:
            yield toml.finding(
                ["environment", "os"], "needs vm_image, the name of an imported image"
            )
        elif not (is_built or keys.imported):
            problem = "this file is required, unless environment.docker_image names an image"
            yield Finding(self.path / DOCKERFILE, 1, problem)
        own = manifest.verifier.environment
        if keys.os == "windows" and (
            VERIFIER_DOCKERFILE in self.files or (own and own.docker_image)
        ):
            yield toml.finding(["verifier", "environment"], "a Windows task is graded on Windows")


def _needs(manifest: Manifest) -> dict[str, str]:
    environment = manifest.environment
    needs = {"environment.os": "a macos machine"} if environment.os == "macos" else {}
    for table, keys in (
        ("environment", environment),
        ("verifier.environment", manifest.verifier.environment),
    ):
        if keys and keys.vm and not keys.imported:
            needs[f"{table}.vm"] = "a bootable disk made from a Dockerfile"
    if environment.os == "windows" and environment.skills_dir:
        needs["environment.skills_dir"] = "skills on Windows"
    return needs
