"""A task set: exactly which tasks a release has, their anchors, and how they add up to a score."""

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from appliance import digests, shipped
from appliance.documents import Table, Toml, write_atomically
from appliance.errors import AleError, RefusedError
from appliance.taskspec import anchor
from appliance.taskspec.model import Task

Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")]


class SetAnchor(Table):
    metric: str
    direction: Literal["higher", "lower"] = "higher"
    value: PositiveFloat
    full_at: PositiveFloat = 1

    def ratio(self, measured: float, cap: float) -> float:
        if self.direction == "higher":
            return max(0, min(measured / self.value, cap))
        return max(0, min(self.value / measured, cap)) if measured else cap


class Member(Table):
    name: str
    path: str
    """From the set's file."""
    spec_hash: str
    content_digest: str
    assets_digest: str | None = None
    labels: dict[str, list[str]] = {}
    anchor: SetAnchor | None = None
    """Without one, a task's ratio is its reward."""


class Scoring(Table):
    rule: Literal["macro_mean"] = "macro_mean"
    cap: PositiveFloat = 1.5
    missing: Literal["zero"] = "zero"


class TaskSet(Table):
    format: Literal[1] = 1
    name: Word
    version: Word
    private: bool = False
    scoring: Scoring
    tasks: Annotated[list[Member], Field(min_length=1)]

    @model_validator(mode="after")
    def _names_each_task_once(self) -> Self:
        if len(self.members) < len(self.tasks):
            raise ValueError("a task is listed twice")
        return self

    @cached_property
    def members(self) -> dict[str, Member]:
        return {member.name: member for member in self.tasks}

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def digest(self) -> str:
        """Where the tasks are kept is no part of it."""
        return digests.of_value(self.model_dump(exclude={"tasks": {"__all__": {"path"}}}))

    def require_member(self, task: Task) -> None:
        if not (member := self.members.get(task.name)):
            raise RefusedError(f"{task.name} is not in the task set {self.title}")
        if _identity(member) != _identity(task):
            raise RefusedError(
                f"{task.folder} is not the {task.name} of the task set {self.title}: it has "
                "changed; restore it, or make a new version with `ale task set`"
            )

    def write(self, path: Path) -> None:
        write_atomically(path, tomli_w.dumps(self.model_dump(exclude_none=True)).encode())


def _identity(task: Task | Member) -> tuple[str, str, str | None]:
    return task.spec_hash, task.content_digest, task.assets_digest


def or_shipped(path: Path) -> Path:
    """A name that no file has may be that of a set that comes with the appliance."""
    own = shipped.TASK_SETS / f"{str(path).lower()}.toml"
    return own if not path.exists() and len(path.parts) == 1 and own.is_file() else path


def load_set(path: Path) -> TaskSet:
    return Toml(or_shipped(path)).parse(TaskSet)


def make_set(name: str, version: str, tasks: list[Task], out: Path, *, private: bool) -> TaskSet:
    """A version that has been handed out must not change, so no file is replaced."""
    if out.exists():
        raise AleError(f"{out} exists; a new version of a set goes in a new file")
    members = [_member(task, out.resolve().parent) for task in sorted(tasks, key=lambda t: t.name)]
    try:
        made = TaskSet(
            name=name, version=version, private=private, scoring=Scoring(), tasks=members
        )
    except ValidationError:
        raise AleError("a set's name and version may hold only letters, digits and ._-") from None
    made.write(out)
    return made


def _member(task: Task, folder: Path) -> Member:
    measured = None
    if anchor.read_anchor(task.files):
        fields = anchor.read_fields(task.files)
        try:
            measured = SetAnchor(**{k: fields[k] for k in SetAnchor.model_fields if k in fields})
        except ValidationError:
            raise AleError(
                f"{task.name} has no usable anchor; `ale validate` measures one"
            ) from None
    return Member(
        name=task.name,
        path=os.path.relpath(task.reference, folder),
        spec_hash=task.spec_hash,
        content_digest=task.content_digest,
        assets_digest=task.assets_digest,
        labels=task.labels,
        anchor=measured,
    )
