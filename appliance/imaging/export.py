"""Write an image's files to fresh disks, which so hold nothing that a Dockerfile deleted.

The host's own Python runs this inside `buildah unshare`, so it uses only the standard library.
`request.json` in its working directory names a function below, and gives its arguments.
"""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_MOST_EXCLUDED = 5000
FIND_SITE = """import sys, sysconfig
assert sys.version_info >= (3, 12)
print(sys.executable, sysconfig.get_path("purelib"), sep="\\n")"""


def _start(*arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(["buildah", *arguments], stdout=subprocess.PIPE, text=True)


def _said(process: "subprocess.Popen[str]") -> str:
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(process.returncode)
    return output


@contextmanager
def _mounted(*images: str) -> Iterator[dict[str, str]]:
    """The root of each image, by the name of its container."""
    names = [f"export-{os.urandom(8).hex()}" for _ in images]
    with ExitStack() as stack:
        stack.callback(lambda: _start("rm", *names).communicate())
        for name, image in zip(names, images, strict=True):
            _said(_start("from", "--quiet", "--pull-never", "--name", name, image))
        mounts = zip(names, _said(_start("mount", *names)).splitlines(), strict=True)
        yield {name: line.removeprefix(f"{name} ") for name, line in mounts}


def _write(disk: str, root: str, excluded: list[str]) -> None:
    options = [f"--exclude-path={path}" for path in excluded]
    subprocess.run(["mkfs.erofs", "--quiet", *options, disk, root], check=True)


class _Difference:
    """A path is the base's own, with all below it, unless a later layer has it."""

    def __init__(self, root: str, base: str) -> None:
        self.unchanged: dict[str, float] = {}
        """With each one's size. A folder counts as the largest."""
        self.deleted: list[str] = []
        added = _layers(root) - _layers(base)
        pending = [("", [str(layer) for layer in added])]
        while pending:
            folder, layers = pending.pop()
            touched = {layer: _listing(f"{layer}/{folder}") for layer in layers}
            ours = _listing(f"{root}/{folder}")
            for name, old in _listing(f"{base}/{folder}").items():
                path, is_folder = folder + name, _is_folder(old)
                having = [layer for layer, names in touched.items() if name in names]
                if name not in ours or _is_folder(ours[name]) != is_folder:
                    self.deleted.append(path)
                elif not having:
                    size = old.stat(follow_symlinks=False).st_size
                    self.unchanged[path] = math.inf if is_folder else size
                elif is_folder:
                    below = [layer for layer in having if _is_folder(touched[layer][name])]
                    pending.append((f"{path}/", below))


def _layers(root: str) -> set[Path]:
    """As the overlay driver of containers/storage lists them beside a mount."""
    container = Path(root).parent
    return {container.parent / link for link in (container / "lower").read_text().split(":")}


def _listing(folder: str) -> "dict[str, os.DirEntry[str]]":
    with os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}


def _is_folder(entry: "os.DirEntry[str]") -> bool:
    return entry.is_dir(follow_symlinks=False)


def _find_python(container: str) -> list[str]:
    for python in ("python3", "python3.12"):
        command = ["buildah", "run", "--network", "host", "--user", "0", container, "--", python]
        found = subprocess.run([*command, "-I", "-c", FIND_SITE], capture_output=True, text=True)
        if not found.returncode:
            return found.stdout.splitlines()[-2:]
    return []


def image(tag: str, base: str | None, disk: str, finds_python: bool) -> None:
    """With a base, only what the image adds to it. `deleted` is null if the disk is whole."""
    inspecting = _start("inspect", "--type", "image", tag)
    with _mounted(tag, *filter(None, [base])) as roots:
        (container, root), *below = roots.items()
        deleted, excluded = None, []
        if below and len((difference := _Difference(root, below[0][1])).deleted) <= _MOST_EXCLUDED:
            deleted, sizes = sorted(difference.deleted), difference.unchanged
            excluded = sorted(sizes, key=sizes.__getitem__)[-_MOST_EXCLUDED:]
        _write(disk, root, excluded)
        python = _find_python(container) if finds_python else []
    config = json.loads(_said(inspecting))["Docker"].get("config") or {}
    facts = {"deleted": deleted, "python": python, "config": config}
    Path("facts.json").write_text(json.dumps(facts))


def base(tag: str, disk: str, deleted: list[str]) -> None:
    with _mounted(tag) as roots:
        (root,) = roots.values()
        _write(disk, root, deleted)


def files(tag: str) -> None:
    with _mounted(tag) as roots:
        (root,) = roots.values()
        shutil.copytree(root, ".", copy_function=shutil.copyfile, dirs_exist_ok=True)


def archive(tag: str, file: str) -> None:
    with _mounted(tag) as roots:
        (root,) = roots.values()
        subprocess.run(
            ["tar", "--create", "--dereference", "-f", file, "-C", root, "."], check=True
        )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    request = json.loads(Path("request.json").read_text())
    globals()[request.pop("function")](**request)
