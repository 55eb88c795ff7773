"""`[[environment.services]]`: programs in machines of their own, each reached by one port."""

from collections.abc import Iterator

from appliance.documents import Toml
from appliance.errors import Finding
from appliance.taskspec.forms.ale.manifest import Manifest, ServiceKeys
from appliance.taskspec.model import Container, Environment, ImageSource
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

FOLDER = "services"

_FILES, _HOME = "files", "/srv"
_LISTENING = "0A"
"""A socket's state in /proc/net/tcp."""


def dockerfile_of(service: ServiceKeys) -> str:
    return f"{FOLDER}/{service.name}/Dockerfile"


def environment_of(service: ServiceKeys, files: Tree, passed: Passed) -> Environment:
    own = files.under(f"{FOLDER}/{service.name}")
    listens = ("grep", "-qs", f":{service.port:04X} 0*:0000 {_LISTENING}")
    health = {"argv": (*listens, "/proc/net/tcp", "/proc/net/tcp6"), "start_period_sec": 60}
    return Environment(
        f"environment.services.{service.name}",
        ImageSource(own.without(_FILES)),
        service.cpus,
        service.memory_mb,
        variables=passed.expand(service.env),
        files={_HOME: own.under(_FILES)},
        container=Container(
            service.name,
            workdir=_HOME,
            entrypoint=tuple(service.command),
            restart="on-failure",
            health=health | {"interval_sec": 1},
        ),
        port=service.port,
    )


def contradictions(toml: Toml, manifest: Manifest) -> Iterator[Finding]:
    services = manifest.environment.services
    names, ports = {each.name for each in services}, {each.port for each in services}
    if min(len(names), len(ports)) < len(services):
        yield toml.finding(["environment", "services"], "two have the same name or port")
    for rule in manifest.artifacts:
        if rule.service and (rule.service not in names or not rule.source.startswith("/")):
            problem = f"{rule.source} must be an absolute path in one of environment.services"
            yield toml.finding(["artifacts"], problem)
