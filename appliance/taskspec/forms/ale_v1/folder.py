"""From a folder with a `task_card.json` to the task model. None of its code is run for that."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from appliance import digests
from appliance.documents import Document, read_text
from appliance.errors import Finding, InvalidFileError
from appliance.host.state import State
from appliance.taskspec.folder import NOT_THE_TASK, TaskFolder
from appliance.taskspec.forms.ale_v1.card import Card
from appliance.taskspec.model import (
    Artifact,
    Environment,
    Grading,
    ImageSource,
    Network,
    Script,
    Stage,
    Step,
    Task,
)
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

CARD, MAIN_PY = "task_card.json", "main.py"

_PACKAGE = "tasks"
_DATA_ROOTS = {"linux": "/media/user/data/agenthle", "windows": "/E:/agenthle"}
_EVALUATE_SEC = 3600
_GRADER_MB = 2048


class _Json(Document):
    def __init__(self, path: Path) -> None:
        self._text = read_text(path)
        try:
            data = json.loads(self._text)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            raise InvalidFileError([Finding(path, line, f"not valid JSON: {error}")]) from None
        if not isinstance(data, dict):
            raise InvalidFileError([Finding(path, 1, "must hold a JSON object")])
        super().__init__(path, data)

    def keys_by_line(self) -> Iterator[tuple[tuple[str, ...], int]]:
        for number, line in enumerate(self._text.split("\n"), 1):
            for key in re.findall(r'"(\w+)"\s*:', line):
                yield (key,) if key in self.data else ("vm", key), number


class V1Folder(TaskFolder):
    form = "ale-v1"
    scripts = ()

    def __init__(self, path: Path, passed: Passed) -> None:
        super().__init__(path, passed)
        self._folder = path.resolve()
        self._settings = State.locate().settings.v1
        self.files = self.attempt(lambda: Tree.scan(path, skip=NOT_THE_TASK)) or Tree()
        self.problems += [*self.missing((CARD, MAIN_PY), ()), *self.special_files()]
        self.document = document = self.attempt(lambda: _Json(path / CARD))
        self._card = document and self.attempt(lambda: document.parse(Card))
        if self._folder.parent.parent.name != _PACKAGE:
            problem = f"a task of this form must be at {_PACKAGE}/DOMAIN/TASK in its checkout"
            self.problems.append(Finding(path / CARD, 1, problem))

    def tasks(self) -> list[Task]:
        return [] if self.problems or not self._card else [self._task(self._card, None)]

    def variant(self, name: str) -> Task | None:
        """Only its code knows how many there are, so any number will do here."""
        if self._card and re.fullmatch(r"base|v?\d{1,4}", name):
            return self._task(self._card, 0 if name == "base" else int(name.removeprefix("v")))
        return None

    def _task(self, card: Card, number: int | None) -> Task:
        domain, name, settings = self._folder.parent.name, self._folder.name, self._settings
        image = settings.images.get(card.vm.snapshot, card.vm.snapshot)
        is_recipe = image.startswith("ale-")
        machine = Environment(
            "vm",
            ImageSource(reference=image) if is_recipe else ImageSource(imported=image),
            *card.vm.size,
            os=card.vm.os,
            gpus=int(card.vm.snapshot.startswith("gpu")),
        )
        home = f"{_DATA_ROOTS[card.vm.os]}/{domain}/{name}"
        tests = Stage(self._package, f"{domain}/{name}/{MAIN_PY}", f"/opt/ale/v1/{_PACKAGE}")
        step = Step(
            instruction=card.prompt,
            grading=Grading(tests, "shared", machine, _EVALUATE_SEC, Network()),
            agent_timeout_sec=card.vm.timeout,
            agent_network=Network(),
            artifacts=(Artifact(f"{home}/*/output"),),
        )
        own = ImageSource(Tree.scan(Path(settings.grader))) if settings.grader else None
        grader = Environment("v1.grader", own or ImageSource(reference="ale-cua"), 1, _GRADER_MB)
        data = {f"data/assets/{path}": entry for path, entry in self._data.items()}
        return Task(
            name=f"{domain}/{name}@{number}" if number else f"{domain}/{name}",
            form=self.form,
            variant=str(number) if number else None,
            folder=self._folder,
            files=Tree({**self._package, **data}),
            spec_hash=digests.of_value([card.model_dump(mode="json"), number or 0, image]),
            labels={"domain": [domain.lower()]},
            environment=machine,
            steps=(step,),
            script=Script(grader, number or 0, home, self._data),
            needs={"requiredCredentials": "an outside service"} if card.credentials else {},
        )

    @cached_property
    def _package(self) -> Tree:
        """The checkout's `tasks`, less every other task."""
        package = self._folder.parent.parent
        others = [
            str(Path(folder).relative_to(package))
            for domain in filter(Path.is_dir, package.iterdir())
            for folder in os.scandir(domain)
            if Path(folder, CARD).exists() and Path(folder) != self._folder
        ]
        own = [f"{self._folder.relative_to(package)}/{name}" for name in NOT_THE_TASK]
        return Tree.scan(package, skip={*others, *own, *NOT_THE_TASK})

    @cached_property
    def _data(self) -> Tree:
        """Every variant's."""
        if not self._settings.data:
            return Tree()
        folder = Path(self._settings.data, self._folder.parent.name, self._folder.name)
        return Tree.scan(folder) if folder.is_dir() else Tree()
