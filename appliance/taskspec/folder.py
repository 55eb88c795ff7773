"""A task folder, read as far as it can be, with everything that keeps it from running."""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from appliance.documents import Toml, read_text
from appliance.errors import AleError, Finding, InvalidFileError
from appliance.taskspec import includes
from appliance.taskspec.manifest import Manifest
from appliance.taskspec.tree import Tree

MANIFEST = "task.toml"
INSTRUCTION = "instruction.md"
DOCKERFILE = "environment/Dockerfile"
SETUP = "environment/setup/setup.sh"
SOLUTION = "solution/solve.sh"
TESTS = "tests/test.sh"
VERIFIER_DOCKERFILE = "tests/Dockerfile"

_REQUIRED = (MANIFEST, INSTRUCTION, SOLUTION, TESTS)
_KNOWN = (*_REQUIRED, DOCKERFILE, SETUP, VERIFIER_DOCKERFILE, includes.FILE)
_NOT_THE_TASK = (".ale-cache", ".git", "runs")

T = TypeVar("T")


def find_tasks(reference: Path) -> list[Path]:
    """The task folder that `reference` names, or every one below it, sorted."""
    if reference.is_file() and reference.name == MANIFEST:
        return [reference.parent]
    if not reference.is_dir():
        raise AleError(f"{reference} is not a folder; name a task folder, or one that holds tasks")
    found = []
    for folder, children, files in os.walk(reference):
        if {MANIFEST, "task.yaml"} & {name.lower() for name in files}:
            found.append(Path(folder))
            children.clear()
        children[:] = [child for child in children if not child.startswith(".")]
    if not found:
        raise AleError(f"there is no {MANIFEST} in or below {reference}; `ale new` makes a task")
    return sorted(found)


class TaskFolder:
    """Never raises for the task's faults: they gather in `problems`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[Finding] = []
        own = self._attempt(lambda: Tree.scan(path, skip=_NOT_THE_TASK)) or Tree()
        self.files, unresolved = self._attempt(lambda: includes.resolve(path, own)) or (own, [])
        self.problems += [*unresolved, *self._missing_files(), *self._unstageable_entries()]
        self.toml = self._attempt(lambda: Toml(path / MANIFEST)) if MANIFEST in own else None
        self.manifest = self._attempt(self._parse)
        self.instruction = self.text(INSTRUCTION)
        for script in (SETUP, SOLUTION, TESTS):
            self.text(script)
        if self.toml and self.manifest:
            self.problems += self._contradictions(self.toml, self.manifest)

    @property
    def platform(self) -> str:
        """`metadata.platform`, even if the rest of the manifest is wrong."""
        metadata = self.toml.data.get("metadata") if self.toml else None
        return str(metadata.get("platform", "")).lower() if isinstance(metadata, dict) else ""

    def text(self, name: str) -> str:
        """A file's text; empty if it is absent, or unreadable, which is then a problem."""
        entry = self.files.get(name)
        return (entry and self._attempt(lambda: read_text(entry.source))) or ""

    def _attempt(self, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except InvalidFileError as error:
            self.problems += error.findings
        except OSError as error:
            self.problems.append(Finding(Path(error.filename or self.path), 1, f"{error.strerror}"))
        return None

    def _parse(self) -> Manifest | None:
        return self.toml.parse(Manifest) if self.toml else None

    def _missing_files(self) -> Iterator[Finding]:
        if "task.yaml" in self.files and MANIFEST not in self.files:
            yield Finding(self.path / "task.yaml", 1, f"only the {MANIFEST} form can be loaded")
            return
        spellings = {name.lower(): name for name in self.files}
        for name in _KNOWN:
            if name in self.files:
                if self.files[name].is_link:
                    yield Finding(self.path / name, 1, f"must not be a link; use {includes.FILE}")
            elif (other := spellings.get(name.lower(), name)) != name:
                yield Finding(self.path / other, 1, f"letter case matters: rename it to {name}")
            elif name in _REQUIRED:
                yield Finding(self.path / name, 1, "this file is required")

    def _unstageable_entries(self) -> Iterator[Finding]:
        for name, entry in self.files.items():
            if entry.is_link:
                target = posixpath.join(posixpath.dirname(name), entry.source.readlink())
                if posixpath.normpath(target).split("/")[0] != name.split("/")[0]:
                    yield Finding(entry.source, 1, f"link leaves its stage; use {includes.FILE}")
            elif not (entry.is_file or entry.is_dir):
                yield Finding(entry.source, 1, "only files, folders and links can be staged")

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
