"""From an ALE task folder to the task model."""

import re
from collections.abc import Mapping
from pathlib import Path

from appliance import digests
from appliance.errors import AleError, InvalidFileError, RefusedError
from appliance.taskspec.folder import SETUP, VERIFIER_DOCKERFILE, TaskFolder, find_tasks
from appliance.taskspec.manifest import MachineKeys, Manifest
from appliance.taskspec.model import (
    Artifact,
    Environment,
    ImageSource,
    McpServer,
    Network,
    Stage,
    Task,
)
from appliance.taskspec.tree import Tree

DEFAULT_CPUS = 1
DEFAULT_MEMORY_MB = 4096

_LABELS = {
    "platform": ("platform", "platforms"),
    "stage": ("stage", "stages"),
    "domain": ("domain", "category"),
}
_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>.*))?\}", re.DOTALL)


def load_tasks(references: list[Path], passed: Mapping[str, str] | None = None) -> list[Task]:
    """Every task in or below `references`. Names must be unique: records are filed by them."""
    folders = {folder.resolve(): folder for path in references for folder in find_tasks(path)}
    tasks: dict[str, Task] = {}
    for folder in folders.values():
        task = load_task(folder, passed)
        if (other := tasks.setdefault(task.name.lower(), task)) is not task:
            raise AleError(f"{other.folder} and {task.folder} are both named {task.name}")
    return list(tasks.values())


def load_task(path: Path, passed: Mapping[str, str] | None = None) -> Task:
    """`passed` holds the only values that the task's `${NAME}` variables may read."""
    folder = TaskFolder(path)
    manifest, files = folder.manifest, folder.files
    if folder.problems or not manifest:
        raise InvalidFileError(folder.problems)

    def variables(table: Mapping[str, str]) -> dict[str, str]:
        return {name: _expand(value, passed or {}) for name, value in table.items()}

    keys = manifest.environment
    environment = Environment(
        "environment",
        _image(keys, files.under("environment").without("setup")),
        keys.cpus or DEFAULT_CPUS,
        keys.memory_mb or DEFAULT_MEMORY_MB,
        keys.storage_mb,
        variables(keys.env),
    )
    verifier = manifest.verifier.environment or MachineKeys()
    has_own_image = verifier.docker_image or VERIFIER_DOCKERFILE in files
    verify_environment = Environment(
        "verifier.environment",
        _image(verifier, files.under("tests")) if has_own_image else environment.image,
        verifier.cpus or environment.cpus,
        verifier.memory_mb or environment.memory_mb,
        verifier.storage_mb or environment.storage_mb,
        variables(verifier.env) if manifest.verifier.environment else environment.variables,
    )
    baseline = manifest.verifier.environment or keys
    return Task(
        name=manifest.task.name,
        folder=path.resolve(),
        files=files,
        spec_hash=digests.of_value([manifest.model_dump(mode="json"), folder.instruction]),
        labels=_labels(manifest.metadata),
        instruction=folder.instruction,
        environment=environment,
        setup=Stage(files.under("environment/setup"), "setup.sh") if SETUP in files else None,
        solution=Stage(files.under("solution"), "solve.sh", variables(manifest.solution.env)),
        tests=Stage(files.under("tests"), "test.sh", variables(manifest.verifier.env)),
        agent_user=manifest.agent.user,
        agent_timeout_sec=manifest.agent.timeout_sec,
        agent_network=manifest.agent.network or keys.network or Network(),
        mcp_servers=tuple(
            McpServer(
                server.name, (server.command, *server.args) if server.command else (), server.url
            )
            for server in keys.mcp_servers
        ),
        skills_dir=keys.skills_dir,
        artifacts=tuple(Artifact(rule.source, tuple(rule.exclude)) for rule in manifest.artifacts),
        verify_mode=manifest.verifier.mode,
        verify_environment=verify_environment,
        verify_timeout_sec=manifest.verifier.timeout_sec,
        verify_network=manifest.verifier.network or baseline.network or Network(),
        needs=_needs(manifest),
    )


def _labels(metadata: Mapping[str, object]) -> dict[str, list[str]]:
    labels = {}
    for label, keys in _LABELS.items():
        value = next(filter(None, map(metadata.get, keys)), [])
        names = value if isinstance(value, list) else [value]
        labels[label] = sorted({str(name).strip().lower() for name in names})
    return {label: names for label, names in labels.items() if names}


def _image(keys: MachineKeys, context: Tree) -> ImageSource:
    if keys.docker_image:
        return ImageSource(reference=keys.docker_image, timeout_sec=keys.build_timeout_sec)
    return ImageSource(context, timeout_sec=keys.build_timeout_sec)


def _expand(value: str, passed: Mapping[str, str]) -> str:
    if not (reference := _REFERENCE.fullmatch(value)):
        return value
    found: str | None = passed.get(reference["name"]) or reference["default"]
    if found is None:
        raise RefusedError(f"the task reads {value}; pass it with --env {reference['name']}")
    return found


def _needs(manifest: Manifest) -> dict[str, str]:
    environment, agent = manifest.environment, manifest.agent
    verifier = manifest.verifier.environment or MachineKeys()
    asked: list[tuple[object, str, str]] = [
        (environment.os != "linux", "environment.os", f"a {environment.os} machine"),
        (agent.sudo, "agent.sudo", "root for the agent"),
        (agent.user in ("root", "0"), "agent.user", "root for the agent"),
    ]
    for table, keys in (("environment", environment), ("verifier.environment", verifier)):
        asked += [
            (keys.gpus, f"{table}.gpus", "a GPU"),
            (keys.vm, f"{table}.vm", "an imported disk"),
            (keys.vm_base, f"{table}.vm_base", "an imported disk"),
            (keys.vm_image, f"{table}.vm_image", "an imported disk"),
        ]
    return {key: what for wanted, key, what in asked if wanted}
