"""An experiment: all that an operator asks of a run, from a file, `--set` and flags."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from appliance.documents import Table, Toml, explain
from appliance.errors import AleError
from appliance.taskspec.sets import or_shipped

MOST_EPISODES = 1_000_000

Names = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Agents(Table):
    """Every harness with every model at every effort."""

    harness: Annotated[Names, Field(min_length=1)]
    model: Names = []
    effort: Names = []
    base_url: str | None = None
    api_key_env: str | None = None
    dialect: str | None = None
    context_tokens: Annotated[int, Field(ge=1024)] | None = None

    def combinations(self) -> Iterator[tuple[str, str | None, str | None]]:
        models: Sequence[str | None] = self.model
        efforts: Sequence[str | None] = self.effort
        return product(self.harness, models or [None], efforts or [None])


class RunBudget(Table):
    max_cost_usd: PositiveFloat | None = None
    max_total_tokens: PositiveInt | None = None


class EpisodeLimits(RunBudget):
    max_turns: PositiveInt | None = None
    max_model_calls: PositiveInt | None = None


class Experiment(Table):
    format: Literal[1] = 1
    tasks: Names = []
    task_set: str | None = None
    agents: list[Agents] = []
    episodes: PositiveInt = 1
    concurrency: PositiveInt | None = None
    episode_retries: NonNegativeInt = 2
    limits: EpisodeLimits = EpisodeLimits()
    budget: RunBudget = RunBudget()
    policy: str = "default"
    allow_hosts: Names = []
    allow_emulation: bool = False
    stand_ins: bool = False
    env: Names = []
    keep: Annotated[
        Literal["disk", "memory"], BeforeValidator(lambda value: str(value).lower())
    ] = "disk"
    pin: bool = False

    def anchored_at(self, folder: Path) -> "Experiment":
        """With its paths made absolute."""

        def whole(path: str) -> str:
            return str((folder / Path(path).expanduser()).resolve())

        def harness(name: str) -> str:
            kind, _, path = name.partition(":")
            return f"script:{whole(path)}" if kind.lower() == "script" and path else name

        agents = [
            a.model_copy(update={"harness": list(map(harness, a.harness))}) for a in self.agents
        ]
        return self.model_copy(
            update={
                "tasks": list(map(whole, self.tasks)),
                "task_set": self.task_set and whole(self.task_set),
                "agents": agents,
                "policy": whole(self.policy) if (folder / self.policy).is_file() else self.policy,
            }
        )


def gather(
    targets: Sequence[Path],
    config: Path | None,
    settings: Sequence[str],
    flags: Mapping[str, object],
    base: Experiment | None = None,
) -> Experiment:
    """Flags, by their dotted keys, win over `settings`, and those over a file or `base`."""
    tasks, task_set = [], None
    for target in map(or_shipped, targets):
        if (
            not (target.is_file() and target.suffix.lower() == ".toml")
            or target.name.lower() == "task.toml"
        ):
            tasks.append(str(target))
        elif "scoring" in Toml(target).data:
            task_set = str(target)
        elif config:
            raise AleError(f"{config} and {target} are both experiments; give one")
        else:
            config = target
    if config:
        base = Toml(config).parse(Experiment).anchored_at(config.parent)
    data = (base or Experiment()).model_dump()
    changes = dict(map(_setting, settings)) | {"tasks": tasks or None, "task_set": task_set}
    if flags.get("agents.harness"):
        data["agents"] = []
    given = {key: value for key, value in flags.items() if value is not None}
    for key, value in [*changes.items(), *given.items()]:
        if value is not None:
            _assign(data, key.split("."), value)
    try:
        return Experiment.model_validate(data).anchored_at(Path.cwd())
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise AleError(f"{key}: {explain(first, Experiment)}") from None


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise AleError(f"--set takes KEY=VALUE, such as limits.max_turns=50, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        return key.strip(), value


def _assign(table: Any, key: list[str], value: object) -> None:
    """A key below `agents` is set in each of its tables."""
    first, *rest = key
    if not isinstance(table, dict):
        raise AleError(f"--set: what comes before {first} is not a table")
    if not rest:
        table[first] = value
    elif first == "agents":
        table[first] = table[first] or [{}]
        for each in table[first]:
            _assign(each, rest, value)
    else:
        _assign(table.setdefault(first, {}), rest, value)
