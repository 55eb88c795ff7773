"""The guest agent's Windows side under Wine: installed as in a real image, and run as a service.

A named pipe stands for the virtio port, and a small relay carries it to the test's own socket.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import pycdlib

from appliance.host import locks
from appliance.importing.installer import write_installer
from appliance.taskspec.systems import WINDOWS
from appliance.vm import loader
from appliance.vm.channel import Channel
from appliance.vm.guest import Guest

HERE = Path(__file__).parent
PIPE = r"\\.\pipe\ale-test"
PYTHON = r"C:\Program Files\ALE\python.exe"


@cache
def conda(spec, platform):
    """A package of conda-forge's, kept beside the tests' own Python."""
    prefix = Path(sys.prefix, f"{platform}-{spec.replace(' ', '-').rstrip('.*')}")
    with locks.exclusive(prefix.parent):
        if not prefix.exists():
            draft = prefix.with_name(f"{prefix.name}.draft")
            subprocess.run([sys.executable, HERE / "conda.py", spec, platform, draft], check=True)
            draft.rename(prefix)
    return prefix


def python_zip():
    """In the place of python.org's, which cannot be had here."""
    prefix = conda("python 3.12.*", "win-64")
    with locks.exclusive(prefix):
        if not (archive := prefix.with_name(f"{prefix.name}.zip")).exists():
            for library in (prefix / "Library/bin").glob("*.dll"):
                shutil.copy(library, prefix / "DLLs")
            for unused in ("Library", "Lib/test", "include", "conda-meta"):
                shutil.rmtree(prefix / unused, ignore_errors=True)
            Path(shutil.make_archive(f"{prefix}.new", "zip", prefix)).rename(archive)
    return archive


def unpack_disc(iso, folder):
    """By its Joliet names, which are those that Windows reads."""
    (disc := pycdlib.PyCdlib()).open(str(iso))
    folder.mkdir()
    for name in next(iter(disc.walk(joliet_path="/")))[2]:
        disc.get_file_from_iso(str(folder / name), joliet_path=f"/{name}")
    disc.close()
    return folder


class Wine:
    def __init__(self, folder):
        self.folder = folder
        self.drive = folder / "prefix/drive_c"
        self.env = {"PATH": os.defpath, "HOME": str(folder), "USER": "user", "LANG": "C.UTF-8"}
        self.env |= {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all"}
        self.env |= {"WINEDLLOVERRIDES": "mshtml,winemenubuilder.exe="}
        # Python under Wine takes only pipes for its standard streams.
        with (folder / "wine.log").open("wb") as log:
            self._log = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)

    def start(self, *argv):
        out = self._log.stdin
        process = subprocess.Popen(
            argv, env=self.env, stdin=subprocess.PIPE, stdout=out, stderr=out
        )
        process.stdin.close()
        return process

    def run(self, *argv):
        assert self.start(*argv).wait() == 0, (self.folder / "wine.log").read_text()

    def stop(self):
        self.start("wineserver", "--kill").wait()  # that of this prefix alone
        self.start("wineserver", "--wait").wait()
        self._log.communicate(timeout=30)


@asynccontextmanager
async def windows_guest():
    with tempfile.TemporaryDirectory() as folder:
        wine, connected = Wine(Path(folder)), asyncio.Future()
        server = await asyncio.start_server(lambda *ends: connected.set_result(ends), "127.0.0.1")
        try:
            _install(wine, str(server.sockets[0].getsockname()[1]))
            ends = await asyncio.wait_for(connected, 60)
            await asyncio.wait_for(loader.load(*ends), 60)
            guest = Guest(Channel(*ends, 60), WINDOWS)
            await guest.wake()
            yield guest, wine
            await guest.channel.close()
        finally:
            server.close()
            wine.stop()


def _install(wine, port):
    """Wine has no tar.exe, so what install.bat does before it starts Python is done here."""
    iso = write_installer(wine.folder / "seed.iso", "windows", python_zip(), {})
    disc = unpack_disc(iso, wine.folder / "disc")
    wine.run("env", "WINEDLLOVERRIDES=mscoree,mshtml=", "wine", "winecfg", "-v", "win10")
    wine.run("wineserver", "--wait")  # the service must not inherit that: PowerShell needs it
    shutil.unpack_archive(disc / "python.zip", wine.drive / "Program Files/ALE")
    wine.start("wine", PYTHON, "-I", HERE / "relay.py", PIPE, port)
    wine.run("wine", PYTHON, "-I", disc / "windows.py", PIPE)
