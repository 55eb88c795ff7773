"""The installer's disc: a NoCloud seed, from which the guest agent can be installed by hand too."""

import io
import json
import secrets
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from appliance import shipped
from appliance.documents import read_text
from appliance.errors import AleError
from appliance.taskspec.systems import Os, as_interpreted
from appliance.vm.payload import write_seed

_FILES = shipped.GUEST_AGENT / "installer"
_OWN: dict[Os, tuple[str, ...]] = {
    "linux": ("loader.py", "install.sh", "network-config"),
    "windows": ("loader.py", "install.bat", "windows.py"),
}
_PYTHONS: dict[Os, str] = {"linux": "runtime.tar", "windows": "python.zip"}


def write_installer(disc: Path, os: Os, python: Path, more: Mapping[str, str]) -> Path:
    texts = {name: as_interpreted(name, read_text(_FILES / name)) for name in _OWN[os]}
    texts["user-data"] = read_text(_FILES / f"user-data.{os}")
    texts["meta-data"] = json.dumps({"instance-id": f"ale-{secrets.token_hex(8)}"})
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {
            n: io.BytesIO(t.encode()) for n, t in (texts | dict(more)).items()
        }
        files[_PYTHONS[os]] = stack.enter_context(python.open("rb"))
        write_seed(files, stack.enter_context(disc.open("wb")), for_windows=True)
    return disc


def require_windows_python(archive: Path | None) -> Path:
    wanted = 'python.org\'s "Windows embeddable package (64-bit)" of Python 3.12 or later'
    if not archive:
        raise AleError(f"Windows needs --python, the zip file of {wanted}")
    try:
        with zipfile.ZipFile(archive) as files:
            if "python.exe" in map(str.lower, files.namelist()):
                return archive
    except zipfile.BadZipFile:
        pass
    raise AleError(f"{archive} is not a zip file with python.exe at its top; give {wanted}")
