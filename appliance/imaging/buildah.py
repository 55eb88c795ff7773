"""Rootless buildah, with storage of its own in the state directory."""

import json
import os
import re
import shutil
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path

from appliance.documents import read_text, write_atomically
from appliance.errors import BuildError
from appliance.host import programs, site
from appliance.host.state import State
from appliance.imaging.image import Config, Python

Log = Callable[[bytes], None]

_MOUNT = Path(__file__).with_name("mount.sh")
_EXPORT = Path(__file__).with_name("export.sh")
_DISPLAY_LABEL = "ale.display"
_INHERITED = {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALE_DEBIAN_MIRROR"}


class Buildah:
    def __init__(self, state: State) -> None:
        self._account = account = state.account
        home = account.directory(state.directory("builder") / "home")
        storage = home.parent / "storage.conf"
        runtime = account.directory(state.runtime / "builder")
        places = {"driver": "overlay", "graphroot": home / "storage", "runroot": runtime / "run"}
        rows = (f"{key} = {json.dumps(str(v), ensure_ascii=False)}" for key, v in places.items())
        write_atomically(storage, "\n".join(["[storage]", *rows, ""]).encode())
        self._env = {name: v for name, v in os.environ.items() if name.upper() in _INHERITED} | {
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(runtime),
            "CONTAINERS_STORAGE_CONF": str(storage),
            "BUILDAH_RUNTIME": "runc",
        }

    async def bootstrap(self, script: Path, log: Log) -> None:
        await self._run("sh", script, cwd=script.parent, log=log)

    async def build(self, context: Path, key: str, bases: Mapping[str, str], log: Log) -> None:
        """`bases` gives the key of the stored image that each name in the Dockerfile means."""
        options = ["--layers", "--force-rm", "--network", "host", "--format", "docker"]
        for name, base in bases.items():
            for alias in (name, f"{name}:latest"):
                options += ["--build-context", f"{alias}=container-image://{_tag(base)}"]
        if bundle := ssl.get_default_verify_paths().cafile:
            copy = shutil.copyfile(bundle, context.with_name("site-ca.crt"))
            copy.chmod(0o644)
            options += ["--volume", f"{copy}:{site.CA_IN_GUEST}:ro"]
            options += [f"--env={name}={path}" for name, path in site.CA_VARIABLES.items()]
        file = ["--file", "Dockerfile", "--tag", _tag(key)]
        await self._run("buildah", "build", *options, *file, ".", cwd=context, log=log)

    async def export_disk(self, key: str, out: Path, log: Log) -> Config:
        """Write the image to a disk in `out`."""
        await self.with_mounted(key, read_text(_EXPORT), out, log)
        config = json.loads(read_text(out / "inspect.json"))["Docker"].get("config") or {}
        variables = (entry.partition("=") for entry in config.get("Env") or ())
        python = read_text(out / "python.txt").splitlines()[-2:]
        return Config(
            env={name: value for name, _, value in variables if value != site.CA_IN_GUEST},
            workdir=config.get("WorkingDir") or None,
            user=config.get("User") or None,
            python=Python(program=python[0], site_packages=python[1]) if python else None,
            display=_display((config.get("Labels") or {}).get(_DISPLAY_LABEL)),
        )

    async def with_mounted(self, key: str, script: str, out: Path, log: Log | None = None) -> None:
        """Run a shell script in `out`, with the image's files at $root."""
        self._account.give(out)
        shell = ("sh", "-c", read_text(_MOUNT) + script, "sh", _tag(key))
        await self._run("buildah", "unshare", *shell, cwd=out, log=log)

    async def check(self) -> None:
        """Raise unless buildah can make a container."""
        script = 'container=$(buildah from scratch) && buildah rm "$container"'
        await self._run("buildah", "unshare", "sh", "-c", script)

    async def _tags(self) -> list[str]:
        listing = bytearray()
        await self._run("buildah", "images", "--format", "{{.Name}}:{{.Tag}}", log=listing.extend)
        return [tag for tag in listing.decode().split() if tag.startswith(_tag(""))]

    async def keep_only(self, keys: set[str]) -> None:
        await self._run("buildah", "rm", "--all")
        if stale := set(await self._tags()) - set(map(_tag, keys)):
            await self._run("buildah", "rmi", *stale)
        await self._run("buildah", "rmi", "--prune")

    async def _run(self, *argv: str | Path, cwd: Path = Path("/"), log: Log | None = None) -> None:
        await programs.run(self._account, *argv, env=self._env, cwd=cwd, on_output=log)


def _display(label: str | None) -> tuple[int, int] | None:
    if not label:
        return None
    if size := re.fullmatch(r"(\d{3,4})x(\d{3,4})", label.strip().lower()):
        width, height = int(size[1]), int(size[2])
        if 320 <= width <= 3840 and 200 <= height <= 2160:
            return width, height
    raise BuildError(f"the label {_DISPLAY_LABEL} must be from 320x200 to 3840x2160, not {label!r}")


def _tag(key: str) -> str:
    return f"localhost/ale:{key}"
