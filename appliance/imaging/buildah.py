"""Rootless buildah, with storage of its own in the state directory."""

import json
import os
import shutil
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path

from appliance.documents import read_text, write_atomically
from appliance.host import programs
from appliance.host.state import State
from appliance.imaging.image import DISK, Config, Python

Log = Callable[[bytes], None]

_EXPORT = Path(__file__).with_name("export.sh")
_SITE_CA = "/run/ale-site-ca.crt"
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_CA_VARIABLES += ("PIP_CERT", "REQUESTS_CA_BUNDLE")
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
            options += ["--volume", f"{copy}:{_SITE_CA}:ro"]
            options += [f"--env={name}={_SITE_CA}" for name in _CA_VARIABLES]
        file = ["--file", "Dockerfile", "--tag", _tag(key)]
        await self._run("buildah", "build", *options, *file, ".", cwd=context, log=log)

    async def export_disk(self, key: str, out: Path, log: Log) -> Config:
        """Write the image to `out / DISK`."""
        script = shutil.copyfile(_EXPORT, out / _EXPORT.name)
        self._account.give(out)
        await self._run("buildah", "unshare", "sh", script, _tag(key), DISK, cwd=out, log=log)
        config = json.loads(read_text(out / "inspect.json"))["Docker"].get("config") or {}
        variables = (entry.partition("=") for entry in config.get("Env") or ())
        python = read_text(out / "python.txt").splitlines()[-2:]
        return Config(
            env={name: value for name, _, value in variables if value != _SITE_CA},
            workdir=config.get("WorkingDir") or None,
            user=config.get("User") or None,
            python=Python(program=python[0], site_packages=python[1]) if python else None,
        )

    async def export_files(self, key: str, out: Path, log: Log) -> None:
        """Copy the files at the top of the image into `out`."""
        copy = 'c=$(buildah from -q --pull-never "$1"); cp "$(buildah mount "$c")"/* .; buildah rm $c'
        self._account.give(out)
        await self._run("buildah", "unshare", "sh", "-ec", copy, "-", _tag(key), cwd=out, log=log)

    async def forget(self, key: str) -> None:
        await self._run("buildah", "rmi", "--force", _tag(key))

    async def _run(self, *argv: str | Path, cwd: Path = Path("/"), log: Log | None = None) -> None:
        await programs.run(self._account, *argv, env=self._env, cwd=cwd, on_output=log)


def _tag(key: str) -> str:
    return f"localhost/ale:{key}"
