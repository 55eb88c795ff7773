"""Files in and out. A payload comes over the channel, which every system reads alike."""

import io
import os
import posixpath
import shutil
import tarfile

from guest_agent import archive
from guest_agent.resident import system
from guest_agent.resident.streams import BLOCK, Stream


def unpack(stream: Stream, replace: list[str], executable: list[str], below: str) -> None:
    remove(stream, replace)
    with tarfile.open(fileobj=io.BufferedReader(stream, BLOCK), mode="r|", bufsize=BLOCK) as tar:
        for member in tar:
            path = system.FILES.native(posixpath.normpath(posixpath.join(below, member.name)))
            os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
            if not member.isdir():
                system.remove([path])  # it may be a link of the agent's
            if member.issym():
                os.symlink(member.linkname, path)
                continue
            if content := tar.extractfile(member):
                with open(path, "xb") as file:
                    shutil.copyfileobj(content, file, BLOCK)
            system.protect(path, member.mode, member.uid, member.gid)
    for path in filter(os.path.isfile, map(system.FILES.native, executable)):
        os.chmod(path, os.stat(path).st_mode | 0o111)


def make_folders(stream: Stream, modes: dict[str, int]) -> None:
    """One that exists keeps its owner and mode."""
    for name, mode in modes.items():
        if not os.path.isdir(path := system.FILES.native(name)):
            os.makedirs(path)
            system.protect(path, mode, 0, 0)


def remove(stream: Stream, paths: list[str]) -> None:
    system.remove(list(map(system.FILES.native, paths)))


def collect(stream: Stream, rules: list[tuple[str, list[str]]]) -> None:
    out = io.BufferedWriter(stream, BLOCK)
    archive.send(rules, out, system.FILES)
    out.detach()
