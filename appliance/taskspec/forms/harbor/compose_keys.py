"""The keys of a Compose file that a machine can honour."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from appliance import limits
from appliance.taskspec.fields import AbsolutePath, Text
from appliance.taskspec.forms.harbor.manifest import Keys, Service, User
from appliance.taskspec.model import Condition

_SECONDS = {"h": 3600, "ms": 1e-3, "m": 60, "s": 1, "us": 1e-6, "ns": 1e-9}
_SPAN = re.compile(rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?")


def _seconds(text: object) -> float:
    if not isinstance(text, str) or _SPAN.sub("", text) not in ("", "0"):
        raise ValueError(f"{text!r} is not a duration such as 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))


def _megabytes(text: object) -> int:
    if not (size := _SIZE.fullmatch(str(text).lower())):
        raise ValueError(f"{text!r} is not a size such as 512m")
    return int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ") / limits.MIB)


def _pairs(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    pairs = (str(each).partition("=") for each in value)
    return {name: text if equals else None for name, equals, text in pairs}


def _or(short: type, widen: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: widen(value) if isinstance(value, short) else value)


def _mount(text: str) -> dict[str, object]:
    source, target, *options = text.split(":") if ":" in text else ["", text]
    return {"source": source, "target": target, "read_only": "ro" in "".join(options).split(",")}


Duration = Annotated[float, BeforeValidator(_seconds)]
Megabytes = Annotated[PositiveInt, BeforeValidator(_megabytes)]
Words = Annotated[tuple[Text, ...], _or(str, shlex.split)]
Pairs = Annotated[dict[Text, Text | None], BeforeValidator(_pairs)]


class Build(Keys):
    context: str = "."
    dockerfile: str = "Dockerfile"
    args: Pairs = {}
    target: str | None = None


class Check(Keys):
    test: Annotated[list[Text], _or(str, lambda text: ["CMD-SHELL", text])] = []
    interval_sec: Duration = Field(default=0, alias="interval")
    timeout_sec: Duration = Field(default=0, alias="timeout")
    start_period_sec: Duration = Field(default=0, alias="start_period")
    start_interval_sec: Duration = Field(default=0, alias="start_interval")
    retries: NonNegativeInt = 0
    disable: bool = False


class Dependency(Keys):
    condition: Condition = "service_started"


class Mount(Keys):
    type: Literal["bind", "volume"] = "bind"
    source: str = ""
    target: AbsolutePath
    read_only: bool = False


class Limits(Keys):
    cpus: PositiveFloat | None = None
    memory: Megabytes | None = None


class Resources(Keys):
    limits: Limits = Field(default_factory=Limits)


class Deploy(Keys):
    resources: Resources = Field(default_factory=Resources)


class ServiceKeys(Keys):
    image: Text | None = None
    build: Annotated[Build, _or(str, lambda context: {"context": context})] | None = None
    entrypoint: Words | None = None
    command: Words | None = None
    environment: Pairs = {}
    env_file: Annotated[list[str], _or(str, lambda name: [name])] = []
    working_dir: AbsolutePath | None = None
    user: User | None = None
    hostname: Service | None = None
    container_name: Service | None = None
    healthcheck: Check = Field(default_factory=Check)
    depends_on: Annotated[
        dict[Service, Dependency], _or(list, lambda names: {str(name): {} for name in names})
    ] = {}
    restart: Literal["no", "always", "unless-stopped", "on-failure"] = "no"
    volumes: list[Annotated[Mount, _or(str, _mount)]] = []
    cpus: PositiveFloat | None = None
    mem_limit: Megabytes | None = None
    deploy: Deploy = Field(default_factory=Deploy)
    # Nothing that a service or a grader can see depends on these.
    expose: Any = None
    ports: Any = None
    labels: Any = None
    init: Any = None
    pull_policy: Any = None
    stdin_open: Any = None
    stop_grace_period: Any = None
    stop_signal: Any = None
    tty: Any = None


class ComposeKeys(Keys):
    version: Any = None
    name: Any = None
    services: dict[Service, Annotated[ServiceKeys, _or(type(None), lambda _: {})]] = {}
