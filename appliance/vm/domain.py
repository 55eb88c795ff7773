"""One QEMU process, under libvirt. Every call here blocks."""

import json
import os
import re
import secrets
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import libvirt
import libvirt_qemu
import psutil

from appliance import limits
from appliance.errors import HostError
from appliance.host import programs, sandbox
from appliance.vm import definition
from appliance.vm.cgroups import Cgroup
from appliance.vm.daemon import QEMU, Daemon
from appliance.vm.definition import Hardware
from appliance.vm.pc import Pc

_UNLIMITED_BANDWIDTH = 1 << 40


@contextmanager
def _blaming_the_host(doing: str) -> Iterator[None]:
    try:
        yield
    except (libvirt.libvirtError, OSError) as error:
        raise HostError(f"could not {doing}: {error}") from None


class Domain:
    def __init__(
        self, daemon: Daemon, folder: Path, hardware: Hardware, ram: Path | None, patience: float
    ) -> None:
        self.name = secrets.token_hex(5)
        self.overlay = folder / "after-snapshot.qcow2"
        self.cgroup = Cgroup(self.name, hardware.shape.memory_mb)
        self._daemon = daemon
        self.hardware = hardware
        self._patience = patience
        self._rules = folder / "sandbox"
        self._process: int | None = None
        env = {"ALE_SANDBOX": str(self._rules), "ALE_RAM": str(ram or os.devnull)}
        self.xml = definition.domain_xml(self.name, hardware, daemon.emulator, daemon.sockets, env)

    def socket_path(self, which: str) -> Path:
        return self._daemon.sockets / f"{self.name}.{which}"

    def start(self) -> None:
        """Start paused. libvirt ends the machine if this process dies, however it dies."""
        hardware = self.hardware
        words: list[str | Path] = []
        if isinstance(hardware, Pc) and hardware.resolver:
            words = ["--ro-bind", hardware.resolver, "/etc/resolv.conf"]
        readable = [programs.find(QEMU), *hardware.readable]
        words += sandbox.words(readable, [*hardware.writable, self.overlay], hardware.host_devices)
        self._rules.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in words))
        self._rules.chmod(0o644)
        flags = libvirt.VIR_DOMAIN_START_PAUSED | libvirt.VIR_DOMAIN_START_AUTODESTROY
        with _blaming_the_host("start a machine"):
            self._domain = self._daemon.revived().createXML(self.xml, flags)
            self.pid = self._daemon.pid_of(self.name)
            self._process = os.pidfd_open(self.pid)
            self.cgroup.confine(self.pid)

    def process(self) -> psutil.Process:
        """QEMU itself, inside its sandbox."""
        with _blaming_the_host("find a machine's QEMU"), suppress(psutil.Error):
            for each in psutil.Process(self.pid).children(recursive=True):
                if each.name().startswith("qemu"):
                    return each
        raise HostError("the machine's QEMU process ended unexpectedly")

    def open_log(self) -> BinaryIO:
        """libvirt's, whose last line comes to say why the machine ended."""
        return self._daemon.log_of(self.name).open("rb")

    def was_shut_down(self, log: BinaryIO) -> bool:
        """Of a machine that has ended: whether that was its guest's doing."""
        said, deadline = b"", time.monotonic() + self._patience
        while not (why := re.search(rb"shutting down, reason=(\w+)\n", said := said + log.read())):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return why[1] == b"shutdown"

    def live_xml(self) -> str:
        """With all that libvirt has added to it."""
        with _blaming_the_host("read a machine's definition"):
            return str(self._domain.XMLDesc())

    def kill(self) -> None:
        """libvirt's own way waits a second or more; it tidies up after a kill just as well."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(process, signal.SIGKILL)
            os.close(process)

    def resume(self) -> None:
        with _blaming_the_host("resume a machine"), self._watchdog():
            self._domain.resume()

    def pause(self) -> None:
        with _blaming_the_host("pause a machine"), self._watchdog():
            self._domain.suspend()

    def require_running(self) -> None:
        """Raise if a guest's silence is the host's doing. QEMU outlives a guest that crashes."""
        with _blaming_the_host("reach a machine's QEMU"):
            status = self._monitor("query-status", {})["status"]
        if status == "io-error":
            raise HostError(
                f"the host's disk is full or failing at {self.overlay.parent}; run `ale gc`"
            )

    def dump_screen(self) -> bytes:
        """As PPM. libvirt's own screenshot goes to a file that QEMU's sandbox hides."""
        with _blaming_the_host("take a screenshot"):
            self._monitor("screendump", {"filename": str(self.hardware.screen)})
            with self.hardware.screen.open("rb") as file:
                return file.read(limits.SCREEN_BYTES)

    def send_input(self, events: Sequence[object]) -> None:
        with _blaming_the_host("reach a machine's keyboard and mouse"):
            self._monitor("input-send-event", {"events": events})

    def open_viewer(self) -> socket.socket:
        """A connection to QEMU's VNC server, with every right."""
        ours, theirs = socket.socketpair()
        named = {"fdname": f"viewer-{secrets.token_hex(4)}"}
        with _blaming_the_host("connect to a machine's screen"), theirs:
            self._monitor("getfd", dict(named), theirs.fileno())
            self._monitor("add_client", {"protocol": "vnc", **named})
        return ours

    def freeze_disk(self) -> None:
        flags = libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_DISK_ONLY
        flags |= libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_NO_METADATA
        overlay = definition.snapshot_xml(self.hardware, self.overlay)
        with _blaming_the_host("snapshot a machine"), self._watchdog():
            self._domain.snapshotCreateXML(overlay, flags)

    def save_state(self, path: Path) -> None:
        """Save a paused machine. A template's memory is in its file already, and is left out."""
        with _blaming_the_host("save a machine"), path.open("wb") as file:
            self._skip_file_memory(self.hardware.memory == "template")
            self._monitor("migrate-set-parameters", {"max-bandwidth": _UNLIMITED_BANDWIDTH})
            with self._migration("migrate") as stream:
                while block := stream.recv(limits.MIB):
                    file.write(block)

    def load_state(self, path: Path) -> None:
        with _blaming_the_host("restore a machine"), path.open("rb") as file:
            self._skip_file_memory(self.hardware.memory == "fork")
            with self._migration("migrate-incoming") as stream:
                stream.sendfile(file)

    def _skip_file_memory(self, skip: bool) -> None:
        capabilities = [{"capability": "x-ignore-shared", "state": skip}]
        self._monitor("migrate-set-capabilities", {"capabilities": capabilities})

    @contextmanager
    def _migration(self, command: str) -> Iterator[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._monitor("getfd", {"fdname": "state"}, theirs.fileno())
            self._monitor(command, {"uri": "fd:state"})
            ours.settimeout(self._patience)
            yield ours
        deadline = time.monotonic() + self._patience
        while (progress := self._monitor("query-migrate", {})).get("status") != "completed":
            if progress.get("status") == "failed" or time.monotonic() > deadline:
                raise OSError(progress.get("error-desc", "QEMU did not finish with the state"))
            time.sleep(0.002)

    @contextmanager
    def _watchdog(self) -> Iterator[None]:
        """libvirt would wait for a hung QEMU for ever. Killing it ends the call."""
        timer = threading.Timer(self._patience, self.kill)
        timer.start()
        try:
            yield
        except libvirt.libvirtError:
            if self._process is None:
                raise OSError(f"QEMU did not answer for {self._patience:g} s") from None
            raise
        finally:
            timer.cancel()

    def _monitor(self, command: str, arguments: dict[str, object], *files: int) -> Any:
        request = json.dumps({"execute": command, "arguments": arguments})
        with self._watchdog():
            text, _ = libvirt_qemu.qemuMonitorCommandWithFiles(self._domain, request, list(files))
        reply = json.loads(text)
        if "error" in reply:
            raise OSError(f"QEMU refused {command}: {reply['error']['desc']}")
        return reply["return"]
