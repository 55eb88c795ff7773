"""Rootless buildah, with storage of its own in the state directory."""

import json
import os
import shutil
import ssl
from collections.abc import Callable
from pathlib import Path

from appliance.documents import read_text, write_atomically
from appliance.host import programs, site
from appliance.host.state import State
from appliance.taskspec.dockerfile import HEREDOCS
from appliance.taskspec.model import ImageSource

Log = Callable[[bytes], None]

_EXPORT = Path(__file__).with_name("export.py")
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

    async def bootstrap(self, script: Path, source: ImageSource, log: Log) -> None:
        await self._run("sh", script, *source.arguments.values(), cwd=script.parent, log=log)

    async def build(self, work: Path, key: str, source: ImageSource, log: Log) -> None:
        """`work` holds the Dockerfile, which names only stored images, and its `context`."""
        options = ["--layers", "--force-rm", "--network", "host", "--format", "docker"]
        options += ["--pull-never", f"--target={source.target or ''}"]
        options += [f"--build-arg={name}={value}" for name, value in source.arguments.items()]
        if (work / "heredocs").exists():
            options += ["--build-context", f"{HEREDOCS}={work / 'heredocs'}"]
        if bundle := ssl.get_default_verify_paths().cafile:
            copy = shutil.copyfile(bundle, work / "site-ca.crt")
            copy.chmod(0o644)
            options += ["--volume", f"{copy}:{site.CA_IN_GUEST}:ro"]
            options += [f"--env={name}={path}" for name, path in site.CA_VARIABLES.items()]
        file = ["--file", str(work / "Dockerfile"), "--tag", tag(key)]
        await self._run("buildah", "build", *options, *file, ".", cwd=work / "context", log=log)

    async def pull(
        self, url: str, key: str, log: Log, *, cwd: Path = Path("/"), is_plain: bool = False
    ) -> str:
        """Store an image under `key` alone, and return its id."""
        said = bytearray()

        def keep(data: bytes) -> None:
            said.extend(data)
            log(data)

        options = [
            "--retry=1",
            "--retry-delay=1s",
            "--policy=always",
            f"--tls-verify={not is_plain}",
        ]
        await self._run("buildah", "pull", *options, url, cwd=cwd, log=keep)
        found = said.split()[-1].decode()
        await self._run("buildah", "tag", found, tag(key))
        return found

    async def export(self, out: Path, log: Log, function: str, **arguments: object) -> None:
        """Call a function of `export.py`, which writes to `out`."""
        (out / "request.json").write_text(json.dumps({"function": function, **arguments}))
        await self.unshare("python3", "-I", "-S", "-c", read_text(_EXPORT), out=out, log=log)

    async def unshare(self, *argv: str, out: Path, log: Log | None = None) -> None:
        """Run a program in `out`, where it can mount images and read every file of them."""
        await self._run("buildah", "unshare", *argv, cwd=self._account.give(out), log=log)

    async def check(self) -> None:
        """Raise unless buildah can make a container."""
        script = 'container=$(buildah from scratch) && buildah rm "$container"'
        await self._run("buildah", "unshare", "sh", "-c", script)

    async def _tags(self) -> list[str]:
        listing = bytearray()
        await self._run("buildah", "images", "--format", "{{.Name}}:{{.Tag}}", log=listing.extend)
        return [name for name in listing.decode().split() if "<none>" not in name]

    async def keep_only(self, keys: set[str]) -> None:
        await self._run("buildah", "rm", "--all")
        if stale := set(await self._tags()) - set(map(tag, keys)):
            await self._run("buildah", "rmi", *stale)
        await self._run("buildah", "rmi", "--prune")

    async def _run(self, *argv: str | Path, cwd: Path = Path("/"), log: Log | None = None) -> None:
        await programs.run(self._account, *argv, env=self._env, cwd=cwd, on_output=log)


def tag(key: str) -> str:
    return f"localhost/ale:{key}"
