"""The state directory: keys, images, templates, snapshots and the host's settings."""

import os
import stat
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import Field, PositiveInt

from appliance import digests
from appliance.documents import Table, Toml
from appliance.errors import HostError
from appliance.host.account import Account
from appliance.host.store import Store
from appliance.host.workspace import Workspace

VARIABLE = "ALE_STATE_DIR"


HostPath = Annotated[str, Field(pattern="^/")]


class Gpu(Table):
    address: Annotated[str, Field(pattern=r"^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$")]
    type: str = ""


class V1Settings(Table):
    data: HostPath | None = None
    images: dict[str, str] = {}
    """By a card's `vm.snapshot`, unless an imported image has that very name."""
    grader: HostPath | None = None
    """A folder with a Dockerfile, in the place of ale-cua."""


class Settings(Table):
    """`settings.toml` in the state directory."""

    format: Literal[1] = 1
    snapshot_quota_mb: Annotated[int, Field(ge=0)] = 51200
    max_cpus: PositiveInt | None = None
    max_memory_mb: PositiveInt | None = None
    """What all machines together may have. By default every core, and nine tenths of the memory."""
    seats: dict[str, PositiveInt] = {}
    """How many episodes may use each licence at once."""
    gpus: list[Gpu] = []
    v1: V1Settings = V1Settings()


def default_directory() -> Path:
    return platformdirs.user_data_path("ale") if os.geteuid() else Path("/var/lib/ale")


class State:
    """Nothing is created until it is needed: checking a signature writes no file."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.keys = self.root / "keys"
        self.board = self.root / "board"
        self.assets = self.root / "assets"

    @classmethod
    def locate(cls) -> Self:
        return cls(Path(os.environ.get(VARIABLE) or default_directory()))

    @cached_property
    def account(self) -> Account:
        return Account.for_machines()

    @cached_property
    def settings(self) -> Settings:
        path = self.root / "settings.toml"
        return Toml(path).parse(Settings) if path.exists() else Settings()

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.directory("work"), self.account)

    def store(self, name: str) -> Store:
        return Store(self.directory(name), self.workspace)

    def directory(self, name: str) -> Path:
        """A directory of the controller's that the machines' account can read."""
        path = self._reachable_root / name
        path.mkdir(exist_ok=True)
        return self.account.share(path)

    @cached_property
    def runtime(self) -> Path:
        """A home for sockets, whose paths may have only 107 bytes wherever the state is."""
        return self.account.share(self._short_path(""))

    @cached_property
    def meeting_place(self) -> Path:
        """For the sockets that other accounts reach, if they know their names."""
        (path := self._short_path("-runs")).chmod(0o711)
        return path

    def _short_path(self, suffix: str) -> Path:
        base = Path("/tmp" if os.geteuid() else "/run")
        path = base / f"ale-{digests.short(digests.of_bytes(bytes(self.root)))}{suffix}"
        path.mkdir(0o700, exist_ok=True)
        status = path.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            raise HostError(f"{path} belongs to another account; remove it")
        return path

    @cached_property
    def _reachable_root(self) -> Path:
        self.root.mkdir(parents=True, exist_ok=True)
        if self.account.uid != os.geteuid():
            self.root.chmod(self.root.stat().st_mode | stat.S_IXOTH | stat.S_IXGRP)
            for parent in self.root.parents:
                if not parent.stat().st_mode & stat.S_IXOTH:
                    raise HostError(
                        f"the account {self.account.name!r}, which runs machines, cannot enter "
                        f"{parent}; set {VARIABLE} to a place outside it"
                    )
        return self.root
