"""`docker-compose.yaml`: what it says of the main machine, and the sidecars that it adds."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NoReturn

from appliance import limits
from appliance.documents import read_text
from appliance.errors import InvalidFileError
from appliance.taskspec.forms.harbor.compose_keys import Build, ComposeKeys, Mount, ServiceKeys
from appliance.taskspec.model import (
    MAIN,
    Container,
    Environment,
    ImageSource,
    health_command,
)
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed, interpolate
from appliance.taskspec.yaml_files import Yaml

FILE = "docker-compose.yaml"

_SIDECAR_MB = 768
_OWN_IMAGE = "harbor-main"
_LOGS = {"VERIFIER_LOGS": "verifier", "AGENT_LOGS": "agent", "ARTIFACTS": "artifacts"}
_LOG_PATHS = {
    f"{side}_{name}_PATH": f"/logs/{folder}"
    for name, folder in _LOGS.items()
    for side in ("HOST", "ENV")
}


class Compose:
    def __init__(self, folder: Path, files: Tree, main: Environment, passed: Passed) -> None:
        """`main` is the machine that the manifest asks for, and `files` those of `folder`."""
        self.needs: dict[str, str] = {}
        self._files, self._main, self._passed = files, main, passed
        self._values = {
            **self._variables_in(".env"),
            **passed.values,
            **main.variables,
            **_LOG_PATHS,
            "CONTEXT_DIR": ".",
            "MAIN_IMAGE_NAME": _OWN_IMAGE,
            "PREBUILT_IMAGE_NAME": _OWN_IMAGE,
            "CPUS": f"{main.cpus:g}",
            "MEMORY": f"{main.memory_mb}M",
        }
        self._document = Yaml(folder / FILE, as_text=True)
        self._document.data = self._interpolated(self._document.data)
        keys = self._document.parse(ComposeKeys)
        self._services = {MAIN: ServiceKeys()} | keys.services
        self._require_a_start()
        unknown = [
            *keys.unknown(),
            *(["services", name, *key] for name, s in keys.services.items() for key in s.unknown()),
        ]
        for key in unknown:
            if not str(key[-1]).startswith("x-"):
                self._refuse(key, "a Compose feature")
        ours, *sidecars = (self._machine(*each) for each in self._services.items())
        self.environment = replace(ours, sidecars=tuple(sidecars))

    def _interpolated(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): self._interpolated(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._interpolated, value))
        if isinstance(value, str):
            return interpolate(value, self._values, self._passed.lack)
        return value

    def _require_a_start(self) -> None:
        if len(self._services) > limits.SERVICES:
            self._fail(["services"], f"there are more than {limits.SERVICES}")
        for name, service in self._services.items():
            for other in service.depends_on.keys() - self._services.keys():
                self._fail(["services", name, "depends_on"], f"there is no service {other}")
        try:
            TopologicalSorter({n: s.depends_on for n, s in self._services.items()}).prepare()
        except CycleError as error:
            self._fail(["services"], f"these wait for each other: {', '.join(error.args[1][1:])}")

    def _machine(self, name: str, keys: ServiceKeys) -> Environment:
        main, bounds = self._main, keys.deploy.resources.limits
        usual = main
        if name != MAIN:
            usual = Environment(f"services.{name}", memory_mb=_SIDECAR_MB, network=main.network)
        variables: dict[str, str] = {}
        for file in keys.env_file:
            variables |= self._variables_in(self._inside(file, [name, "env_file"]))
        return replace(
            usual,
            image=self._image(name, keys),
            cpus=bounds.cpus or keys.cpus or usual.cpus,
            memory_mb=bounds.memory or keys.mem_limit or usual.memory_mb,
            variables={**variables, **self._given(keys.environment), **usual.variables},
            files=self._mounted(name, keys),
            container=_container(name, keys, usual.container or Container()),
        )

    def _image(self, name: str, keys: ServiceKeys) -> ImageSource:
        usual = self._main.image
        if not keys.build and (keys.image == _OWN_IMAGE or (name == MAIN and not keys.image)):
            return usual
        # Harbor gives the main service a build, which wins over an image that names its result.
        is_built = name == MAIN and not usual.reference and usual.dockerfile in usual.context
        if not (build := keys.build or (Build() if is_built else None)):
            if not keys.image:
                self._fail(["services", name], "it needs an image or a build")
            return replace(usual, context=Tree(), reference=keys.image)
        folder = self._inside(build.context, [name, "build"])
        context = self._files.under(folder) if folder != "." else self._files
        dockerfile = posixpath.normpath(build.dockerfile)
        if not (dockerfile in context and context[dockerfile].is_file):
            self._fail(["services", name, "build"], f"{folder} has no {dockerfile}")
        options = dockerfile, self._given(build.args), build.target
        reference = usual.reference if name == MAIN else None
        return ImageSource(context, reference, usual.timeout_sec, *options, finds_python=False)

    def _mounted(self, name: str, keys: ServiceKeys) -> dict[str, Tree]:
        """A file or folder of the task's is copied in. Machines share no storage."""
        files: dict[str, Tree] = {}
        for mount in keys.volumes:
            if not mount.source or (
                name == MAIN and mount.source == mount.target in _LOG_PATHS.values()
            ):
                continue
            source = posixpath.normpath(mount.source)
            if not (mount.source.startswith(".") and (source == "." or source in self._files)):
                self._refuse(["services", name, "volumes"], f"the volume {mount.source}")
            elif self._is_shared(source):
                self._refuse(["services", name, "volumes"], f"{source} to be shared by machines")
            else:
                files["/"] = Tree({**files.get("/", {}), **dict(self._copied(source, mount))})
        return files

    def _is_shared(self, source: str) -> bool:
        mounts = [m for s in self._services.values() for m in s.volumes if m.source]
        uses = Counter(m.read_only for m in mounts if posixpath.normpath(m.source) == source)
        return uses.total() > 1 and bool(uses[False])

    def _copied(self, source: str, mount: Mount) -> Iterator[tuple[str, Any]]:
        target = posixpath.normpath(mount.target).lstrip("/")
        if source in self._files:
            yield target, self._files[source]
        for name, entry in (self._files if source == "." else self._files.under(source)).items():
            yield posixpath.join(target, name), entry

    def _given(self, pairs: Mapping[str, str | None]) -> dict[str, str]:
        """A name with no value takes the one that interpolation would, if there is one."""
        values = {n: self._values.get(n) if value is None else value for n, value in pairs.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _variables_in(self, name: str) -> dict[str, str]:
        if not ((entry := self._files.get(name)) and entry.is_file):
            return {}
        from io import StringIO

        from dotenv import dotenv_values

        found = dotenv_values(stream=StringIO(read_text(entry.source)), interpolate=False)
        return {name: value for name, value in found.items() if value is not None}

    def _inside(self, path: str, key: list[str]) -> str:
        if (name := posixpath.normpath(path)) != "." and name not in self._files:
            self._fail(["services", *key], f"{path} is not in this file's folder")
        return name

    def _refuse(self, key: list[str], what: str) -> None:
        self.needs[f"{FILE}: {'.'.join(key)}"] = what

    def _fail(self, key: list[str], problem: str) -> NoReturn:
        raise InvalidFileError([self._document.finding(key, problem)])


def _container(name: str, keys: ServiceKeys, usual: Container) -> Container:
    check = keys.healthcheck
    timing = check.model_dump(exclude={"test", "disable", *(check.model_extra or ())})
    health = {field: value for field, value in timing.items() if value}
    if check.test or check.disable:
        health["argv"] = () if check.disable else health_command(check.test)
    return Container(
        name=name,
        aliases=tuple(filter(None, (keys.hostname, keys.container_name))),
        hostname=keys.hostname,
        user=keys.user,
        workdir=keys.working_dir,
        entrypoint=keys.entrypoint,
        command=usual.command if keys.command is None else keys.command,
        restart="always" if keys.restart == "unless-stopped" else keys.restart,
        health=health,
        depends_on={other: each.condition for other, each in keys.depends_on.items()},
    )
