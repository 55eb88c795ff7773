"""Payloads: the files of one stage, as a NoCloud ISO in a drive that is otherwise blank."""

import io
import json
import posixpath
import tarfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import pycdlib

from appliance import limits
from appliance.taskspec.model import Stage
from appliance.taskspec.tree import Tree

DRIVE_BYTES = 1024 * limits.GIB
"""The size of every drive that a template boots with, so that any real disk fits behind it."""


@dataclass(frozen=True)
class Owner:
    uid: int = 0
    gid: int = 0


ROOT = Owner()


class Payload:
    """Files by their path in the guest. They travel in a tar, which keeps every name intact."""

    def __init__(self) -> None:
        self.replaces: list[str] = []
        self.executables: list[str] = []
        self._members: dict[str, tuple[tarfile.TarInfo, Callable[[], BinaryIO] | None]] = {}

    def replace(self, path: str) -> None:
        """Whatever is at `path` in the guest is removed first."""
        self.replaces.append(path)

    def make_executable(self, path: str) -> None:
        """A file that the guest may hold already."""
        self.executables.append(path)

    def add_directory(self, path: str, mode: int = 0o755, owner: Owner = ROOT) -> None:
        self._add(path, tarfile.DIRTYPE, mode, owner)

    def add_file(
        self, path: str, content: Callable[[], BinaryIO], size: int, mode: int, owner: Owner = ROOT
    ) -> None:
        self._add(path, tarfile.REGTYPE, mode, owner, content).size = size

    def add_link(self, path: str, target: str, owner: Owner = ROOT) -> None:
        self._add(path, tarfile.SYMTYPE, 0o777, owner).linkname = target

    def add_copy(self, path: str, source: Path, mode: int) -> None:
        self.add_file(path, lambda: source.open("rb"), source.stat().st_size, mode)

    def add_text(self, path: str, text: str, mode: int = 0o644, owner: Owner = ROOT) -> None:
        data = text.encode()
        self.add_file(path, partial(io.BytesIO, data), len(data), mode, owner)

    def add_tree(self, path: str, tree: Tree, owner: Owner = ROOT) -> None:
        """Make `path` hold exactly `tree`."""
        self.replace(path)
        self.add_directory(path, owner=owner)
        self.merge_tree(path, tree, owner)

    def merge_tree(self, path: str, tree: Tree, owner: Owner = ROOT) -> None:
        """Lay `tree` over what `path` holds."""
        for name, entry in tree.items():
            target = posixpath.join(path, name)
            if entry.is_dir:
                self.add_directory(target, owner=owner)
            elif entry.is_link:
                self.add_link(target, str(entry.source.readlink()), owner)
            else:
                self.add_file(target, entry.open, entry.status.st_size, entry.mode, owner)

    def add_stage(self, path: str, stage: Stage, owner: Owner = ROOT) -> None:
        (self.merge_tree if stage.merges else self.add_tree)(path, stage.files, owner)
        for name, text in stage.texts.items():
            self.add_text(posixpath.join(path, name), text, owner=owner)
        if stage.entry in stage.files:
            self.add_text(posixpath.join(path, stage.entry), stage.script, 0o755, owner)

    def _add(
        self,
        path: str,
        kind: bytes,
        mode: int,
        owner: Owner,
        content: Callable[[], BinaryIO] | None = None,
    ) -> tarfile.TarInfo:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type, member.mode, member.mtime = kind, mode, int(time.time())
        member.uid, member.gid = owner.uid, owner.gid
        self._members[member.name] = member, content
        return member

    def write_tar(self, out: BinaryIO) -> None:
        with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for member, content in self._members.values():
                with (content or io.BytesIO)() as file:
                    tar.addfile(member, file)


def blank(drive: Path) -> Path:
    """Empty the drive, in place: QEMU holds it open."""
    with drive.open("wb") as file:
        file.truncate(DRIVE_BYTES)
    return drive


def insert(payload: Payload, drive: Path) -> None:
    with TemporaryFile(dir=drive.parent) as tar, drive.open("r+b") as out:
        payload.write_tar(tar)
        metadata = {"instance-id": "ale", "replace": payload.replaces}
        metadata["executable"] = payload.executables
        files: dict[str, BinaryIO] = {
            "meta-data": io.BytesIO(json.dumps(metadata).encode()),
            "user-data": io.BytesIO(b"#cloud-config\n"),
            "payload.tar": tar,
        }
        write_seed(files, out)


def write_seed(files: Mapping[str, BinaryIO], out: BinaryIO, *, for_windows: bool = False) -> None:
    iso = pycdlib.PyCdlib()
    joliet = 3 if for_windows else None
    iso.new(interchange_level=3, vol_ident="cidata", rock_ridge="1.09", joliet=joliet)
    for name, file in files.items():
        size, plain = file.seek(0, io.SEEK_END), f"/{name.upper().replace('-', '_')};1"
        iso.add_fp(file, size, plain, rr_name=name, joliet_path=f"/{name}" if joliet else None)
    iso.write_fp(out, blocksize=limits.MIB)
    iso.close()
