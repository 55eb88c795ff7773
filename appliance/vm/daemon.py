"""A private, unprivileged libvirt daemon. It starts on demand and leaves when it has been idle."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import libvirt

from appliance import digests
from appliance.documents import write_atomically
from appliance.errors import HostError
from appliance.host import locks, programs
from appliance.host.state import State

QEMU = "qemu-system-x86_64"

_IDLE_SEC = 120
_START_SEC = 5
_ATTEMPTS = 3
_EMULATOR = Path(__file__).with_name("emulator.sh")
_QEMU_CONF = b"""\
seccomp_sandbox = 1
stdio_handler = "file"
security_default_confined = 0
max_core = 0
"""
_SELINUX = Path("/sys/fs/selinux/enforce")


def has_selinux() -> bool:
    return _SELINUX.exists()


def qemu_identity() -> str:
    """Changes whenever QEMU is upgraded: saved machine state is valid for one build only."""
    status = programs.find(QEMU).stat()
    return digests.of_value([status.st_size, status.st_mtime_ns])


class Daemon:
    def __init__(self, state: State) -> None:
        libvirt.registerErrorHandler(lambda *_: None, None)  # errors are raised, not printed
        self._account = account = state.account
        self._folder = state.directory("libvirt")
        self._home = account.directory(state.runtime / "v")
        self._cache = account.directory(self._folder / "cache")
        self.sockets = account.directory(state.runtime / "s")
        self.emulator = self._install_emulator()
        with locks.exclusive(self._folder):
            self.connection = self._connect() or self._start()
            self._drop_old_logs()
        self.versions = self._versions()

    def revived(self) -> libvirt.virConnect:
        """A connection that works, even if the daemon was killed. Its machines ended with it."""
        asked = self.connection
        try:
            asked.getLibVersion()
        except libvirt.libvirtError:
            with locks.exclusive(self._folder):
                if self.connection is asked:
                    self.connection = self._connect() or self._start()
        return self.connection

    def _versions(self) -> dict[str, str]:
        try:
            numbers = {
                "libvirt": self.connection.getLibVersion(),
                "qemu": self.connection.getVersion(),
            }
        except libvirt.libvirtError as error:
            raise HostError(f"libvirt cannot use QEMU: {error}") from None
        return {name: f"{n // 10**6}.{n // 1000 % 1000}.{n % 1000}" for name, n in numbers.items()}

    def pid_of(self, domain: str) -> int:
        return int(self._pid_file(domain).read_text())

    def log_of(self, domain: str) -> Path:
        return self._cache / f"libvirt/qemu/log/{domain}.log"

    def _pid_file(self, domain: str) -> Path:
        return self._home / f"libvirt/qemu/run/{domain}.pid"

    def _drop_old_logs(self) -> None:
        """libvirt keeps a log for every machine there ever was."""
        for log in self._cache.glob("libvirt/qemu/log/*.log"):
            if not self._pid_file(log.stem).exists():
                log.unlink(missing_ok=True)

    def _install_emulator(self) -> Path:
        """libvirt remembers what an emulator can do by its path, so a new QEMU gets a new one."""
        script = _EMULATOR.read_bytes()
        version = digests.short(digests.of_bytes(script + qemu_identity().encode()))
        if not (path := self._folder / f"emulator-{version}").exists():
            write_atomically(path, script, 0o755)
        return path

    def _connect(self) -> libvirt.virConnect | None:
        socket = quote(str(self._home / "libvirt/libvirt-sock"))
        with suppress(libvirt.libvirtError):
            if (self._home / "libvirt/libvirt-sock").exists():
                return libvirt.open(f"qemu+unix:///session?socket={socket}")
        return None

    def _start(self) -> libvirt.virConnect:
        conf = _QEMU_CONF + b'security_driver = "%b"\n' % (b"selinux" if has_selinux() else b"none")
        write_atomically(self._account.directory(self._home / "libvirt") / "qemu.conf", conf)
        places = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(self._home))
        # tini reaps ended QEMUs at once. libvirt stalls until they are, and the host's init may
        # take seconds or, in a container, for ever.
        command: list[str | Path] = [
            programs.find("setsid"),
            "--fork",
            programs.find("tini"),
            "-s",
            "--",
        ]
        command += [programs.find("libvirtd"), f"--timeout={_IDLE_SEC}"]
        log = self._folder / "libvirtd.log"
        for _ in range(_ATTEMPTS):  # an idle daemon may be just on its way out
            with log.open("wb") as output:
                subprocess.run(
                    command,
                    env={**programs.ENVIRONMENT, **places, "XDG_CACHE_HOME": str(self._cache)},
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    **self._account.spawn_options,
                )
            deadline = time.monotonic() + _START_SEC
            while time.monotonic() < deadline:
                if connection := self._connect():
                    return connection
                time.sleep(0.01)
        raise HostError(f"libvirtd did not start:\n{log.read_text(errors='replace').strip()}")
