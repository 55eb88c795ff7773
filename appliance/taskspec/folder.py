"""A task folder, read as far as it can be, with everything that keeps it from running."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import ClassVar, TypeVar

from appliance.documents import Document, read_text
from appliance.errors import Finding, InvalidFileError
from appliance.taskspec.assets import Asset
from appliance.taskspec.model import Form, Task
from appliance.taskspec.systems import System
from appliance.taskspec.tree import Tree
from appliance.taskspec.variables import Passed

BASE = "base"
INSTRUCTION = "instruction.md"
NOT_THE_TASK = (".ale-cache", ".git", "runs")

T = TypeVar("T")


class TaskFolder(ABC):
    """Never raises for the task's faults: they gather in `problems`."""

    form: ClassVar[Form]
    scripts: Collection[str]
    """The entry scripts, whose line ends the engine mends."""
    files: Tree
    document: Document | None

    def __init__(self, path: Path, passed: Passed) -> None:
        self.path = path
        self.passed = passed
        self.problems: list[Finding] = []

    @abstractmethod
    def tasks(self) -> list[Task]:
        """The task, and then its variants. Only a folder with no problems has any."""

    def declared_assets(self) -> list[Asset]:
        return []

    def variant(self, name: str) -> Task | None:
        """By its name in lower case."""
        return next((t for t in self.tasks() if (t.variant or BASE).lower() == name), None)

    def script_named(self, stem: str, system: System) -> str:
        """The file that a stage starts with, whichever of the system's suffixes it has."""
        names = [stem + suffix for suffix in system.suffixes]
        return next((name for name in names if name in self.files), names[0])

    @property
    def platform(self) -> str:
        """`metadata.platform`, even if the rest of the manifest is wrong."""
        metadata = self.document.data.get("metadata") if self.document else None
        return str(metadata.get("platform", "")).lower() if isinstance(metadata, dict) else ""

    def text(self, name: str) -> str:
        """A file's text; empty if it is absent, or unreadable, which is then a problem."""
        entry = self.files.get(name)
        return (entry and self.attempt(lambda: read_text(entry.source))) or ""

    def attempt(self, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except InvalidFileError as error:
            self.problems += error.findings
        except OSError as error:
            self.problems.append(Finding(Path(error.filename or self.path), 1, f"{error.strerror}"))
        return None

    def missing(self, required: Collection[str], others: Collection[str]) -> Iterator[Finding]:
        spellings = {name.lower(): name for name in self.files}
        for name in (*required, *others):
            if name in self.files:
                if self.files[name].is_link:
                    yield Finding(self.path / name, 1, "must not be a link")
            elif (other := spellings.get(name.lower(), name)) != name:
                yield Finding(self.path / other, 1, f"letter case matters: rename it to {name}")
            elif name in required:
                yield Finding(self.path / name, 1, "this file is required")

    def special_files(self) -> Iterator[Finding]:
        for entry in self.files.values():
            if not (entry.is_file or entry.is_dir or entry.is_link):
                yield Finding(entry.source, 1, "only files, folders and links can be staged")

    def links_out_of_stages(self, advice: str) -> Iterator[Finding]:
        for name, entry in self.files.items():
            if entry.is_link:
                target = posixpath.join(posixpath.dirname(name), entry.source.readlink())
                if posixpath.normpath(target).split("/")[0] != name.split("/")[0]:
                    yield Finding(entry.source, 1, f"link leaves its stage; {advice}")
