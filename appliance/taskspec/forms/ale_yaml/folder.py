"""From a folder with a `task.yaml` to the task model."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from string import Template

from appliance import digests
from appliance.documents import Toml
from appliance.errors import Finding, InvalidFileError
from appliance.taskspec.fields import labels
from appliance.taskspec.folder import INSTRUCTION, NOT_THE_TASK, TaskFolder
from appliance.taskspec.forms.ale_yaml.manifest import ImageKeys, Manifest, McpDescriptor, Resources
from appliance.taskspec.judges import judges_in
from appliance.taskspec.model import (
    PARAMETERS,
    Artifact,
    Environment,
    Grading,
    ImageSource,
    McpServer,
    Network,
    NetworkMode,
    Stage,
    Step,
    Task,
)
from appliance.taskspec.systems import LINUX, SYSTEMS
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed
from appliance.taskspec.yaml_files import Yaml

MANIFEST = "task.yaml"

_DOCKERFILE, _VERIFIER_DOCKERFILE = "image/Dockerfile", "verify/Dockerfile"
_SKILLS = "/opt/ale-skills"
_MODES: dict[str, NetworkMode] = {"block": "no-network", "allowlist": "allowlist", "open": "public"}
_LEFTOVER = re.compile(r"\{self\.\w+\}|E:\\agenthle|/media/user/data/agenthle")


class YamlFolder(TaskFolder):
    form = "ale-yaml"
    scripts: Collection[str] = ()

    def __init__(self, path: Path, passed: Passed) -> None:
        super().__init__(path, passed)
        self.files = self.attempt(lambda: Tree.scan(path, skip=NOT_THE_TASK)) or Tree()
        self._manifest = None
        self.document = self.attempt(lambda: Yaml(path / MANIFEST))
        if not (document := self.document):
            return
        if "spec_type" not in document.data and "instruction" in document.data:
            advice = "this is Terminal-Bench's first form; convert it with `harbor task migrate`"
            self.problems.append(Finding(path / MANIFEST, 1, advice))
            return
        self._manifest = manifest = self.attempt(lambda: document.parse(Manifest))
        self._system = SYSTEMS[manifest.os] if manifest else LINUX
        self.scripts = setup, oracle, verify = [
            self._entry(s) for s in ("setup", "oracle", "verify")
        ]
        required = [INSTRUCTION, oracle, verify]
        if manifest and manifest.image.kind == "container" and not manifest.image.ref:
            required.append(_DOCKERFILE)
        self.problems += [
            *self.missing(required, (setup, _VERIFIER_DOCKERFILE)),
            *self.special_files(),
            *self.links_out_of_stages("copy the file"),
        ]
        for script in self.scripts:
            self.text(script)
        self._template = Template(self.text(INSTRUCTION))
        if manifest:
            self.problems += self._contradictions(document, manifest)
            self._tools, self._servers = self.attempt(lambda: self._read_tools(manifest)) or (
                {},
                (),
            )

    def tasks(self) -> list[Task]:
        if self.problems or not (manifest := self._manifest):
            return []
        variants = [self._task(manifest.varied(each), each.name) for each in manifest.variants]
        return [self._task(manifest, None), *variants]

    def _task(self, manifest: Manifest, variant: str | None) -> Task:
        instruction = self._template.substitute(manifest.params)
        solver = self._machine(
            "resources", manifest.resources, self._image("image", manifest.image)
        )
        described = manifest.model_dump(mode="json", exclude={"variants"})
        return Task(
            name=f"{manifest.name}@{variant}" if variant else manifest.name,
            form=self.form,
            variant=variant,
            folder=self.path.resolve(),
            files=self.files,
            spec_hash=digests.of_value([described, variant, instruction]),
            labels=labels(manifest.metadata),
            environment=replace(solver, files=self._tools),
            steps=(self._step(manifest, instruction, solver),),
            mcp_servers=self._servers,
            skills_dir=_SKILLS if manifest.tools.skills else None,
            needs=_needs(manifest) | judges_in(self.files, "verify"),
        )

    def _step(self, manifest: Manifest, instruction: str, solver: Environment) -> Step:
        def stage(name: str, folder: str, *texts: str) -> Stage:
            given = dict.fromkeys((PARAMETERS, *texts), f"{json.dumps(manifest.params)}\n")
            return Stage(
                self.files.under(name), posixpath.basename(self._entry(name)), folder, texts=given
            )

        verify = manifest.verify
        has_own_image = _VERIFIER_DOCKERFILE in self.files or (verify.image and verify.image.ref)
        verifier = self._machine(
            "verify.resources",
            verify.resources or manifest.resources,
            self._image("verify", verify.image) if has_own_image else solver.image,
        )
        # An imported image cannot guard a shared grader, so it has its own machine if it can.
        is_open = solver.image.imported and "environment_mode" not in verify.model_fields_set
        is_better_apart = is_open and manifest.artifacts and self._entry("setup") not in self.files
        tests = stage("verify", f"{self._system.root_only}/verify", "parameters.json")
        return Step(
            instruction=instruction,
            setup=stage("setup", f"{self._system.root_only}/setup")
            if self._entry("setup") in self.files
            else None,
            setup_timeout_sec=manifest.timeouts.setup,
            solution=stage("oracle", "~/.ale-oracle"),
            agent_sudo=manifest.resources.sudo,
            agent_timeout_sec=manifest.timeouts.agent,
            agent_network=Network(
                _MODES[manifest.network.mode], tuple(manifest.network.allowed_hosts)
            ),
            artifacts=tuple(Artifact(self._system.portable(a)) for a in manifest.artifacts),
            grading=Grading(
                replace(tests, files=tests.files.without("rewards.json", "verification.json")),
                "separate" if is_better_apart else verify.environment_mode,
                verifier,
                manifest.timeouts.verify,
                Network(),
            ),
        )

    def _image(self, stage: str, keys: ImageKeys | None) -> ImageSource:
        context = self.files.under(stage)
        if keys and keys.kind == "vm" and (name := keys.ref or keys.base_ref):
            has_layer = stage == "image" and self._entry(stage) in self.files
            script = posixpath.basename(self._entry(stage)) if has_layer else None
            return ImageSource(context, imported=name, script=script)
        return ImageSource(context, None if "Dockerfile" in context or not keys else keys.ref)

    def _entry(self, stage: str) -> str:
        return self.script_named(f"{stage}/run", self._system)

    def _machine(self, key: str, asked: Resources, image: ImageSource) -> Environment:
        size = asked.cpus, asked.memory_mb, asked.storage_mb
        return Environment(key, image, *size, os=self._system.os, gpus=asked.gpus)

    def _read_tools(self, manifest: Manifest) -> tuple[dict[str, Tree], tuple[McpServer, ...]]:
        files, servers = {}, []
        for skill in manifest.tools.skills:
            folder = posixpath.dirname(self._own_file("skills", skill.path, "SKILL.md"))
            files[f"{_SKILLS}/{posixpath.basename(folder)}"] = self._for_the_agent(folder)
        for server in manifest.tools.mcp_servers:
            name = self._own_file("mcp_servers", server.path)
            described = Toml(self.path / name).parse(McpDescriptor)
            files[f"~/.ale-mcp/{described.name}"] = self._for_the_agent(posixpath.dirname(name))
            servers.append(_server(described))
        return files, tuple(servers)

    def _own_file(self, key: str, *parts: str) -> str:
        assert self.document
        name = posixpath.normpath(posixpath.join(*parts))
        if not (name in self.files and self.files[name].is_file):
            problem = f"the task has no file {name}"
            raise InvalidFileError([self.document.finding(["tools", key], problem)])
        return name

    def _for_the_agent(self, folder: str) -> Tree:
        if folder.partition("/")[0] in ("", "oracle", "verify"):
            problem = "a tool's whole folder is given to the agent; keep it under tools/"
            raise InvalidFileError([Finding(self.path / folder, 1, problem)])
        return self.files.under(folder)

    def _contradictions(self, document: Yaml, manifest: Manifest) -> Iterator[Finding]:
        if manifest.verify.environment_mode == "shared" and _VERIFIER_DOCKERFILE in self.files:
            problem = "needs verify.environment_mode: separate"
            yield Finding(self.path / _VERIFIER_DOCKERFILE, 1, problem)
        everywhere = [set(manifest.varied(each).params) for each in manifest.variants]
        for name in set(manifest.params).union(*everywhere) - set(self._template.get_identifiers()):
            yield document.finding(["params", name], f"{INSTRUCTION} does not use it")
        for number, line in enumerate(self._template.template.split("\n"), 1):
            for problem in _faults_in(line, manifest):
                yield Finding(self.path / INSTRUCTION, number, problem)


def _faults_in(line: str, manifest: Manifest) -> Iterator[str]:
    if not Template(line).is_valid():
        yield "a $ that names no parameter must be written $$"
    for name in set(Template(line).get_identifiers()) - set(manifest.params):
        yield f"${{{name}}} is not in params"
    if leftover := _LEFTOVER.search(line):
        yield f"{leftover[0]} belongs to ALE's first form, and means nothing here"


def _server(described: McpDescriptor) -> McpServer:
    if not described.command:
        return McpServer(described.name, url=described.url, transport="streamable-http")

    def word(text: str) -> str:
        whole = text.replace("{mcp}", f"{{home}}/.ale-mcp/{described.name}")
        return '"$HOME"'.join(map(shlex.quote, whole.split("{home}")))

    variables = [f"{name}={value}" for name, value in described.environment.items()]
    command = " ".join(map(word, [*variables, described.command, *described.args]))
    return McpServer(
        described.name, ("sh", "-c", f"cd {word(described.cwd)} && exec env {command}")
    )


def _needs(manifest: Manifest) -> dict[str, str]:
    needs = {
        f"{key}.kind": "a bootable disk made from a Dockerfile"
        for key, image in (("image", manifest.image), ("verify.image", manifest.verify.image))
        if image and image.kind == "vm" and not (image.ref or image.base_ref)
    }
    if manifest.os == "windows" and manifest.image.kind == "container":
        needs["os"] = "a Windows container"
    if manifest.os == "windows" and (manifest.tools.skills or manifest.tools.mcp_servers):
        needs["tools"] = "skills or MCP servers on Windows"
    return needs
