"""One QEMU process, under libvirt. Every call here blocks."""

import json
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import libvirt
import libvirt_qemu

from appliance import limits
from appliance.errors import HostError
from appliance.vm import definition, sandbox
from appliance.vm.cgroups import Cgroup
from appliance.vm.daemon import Daemon
from appliance.vm.definition import Hardware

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
        self._hardware = hardware
        self._patience = patience
        self._rules = folder / "sandbox"
        self._process: int | None = None
        env = {"ALE_SANDBOX": str(self._rules), "ALE_RAM": str(ram or os.devnull)}
        self.xml = definition.domain_xml(self.name, hardware, daemon.emulator, daemon.sockets, env)

    def socket_path(self, which: str) -> Path:
        return self._daemon.sockets / f"{self.name}.{which}"

    def start(self) -> None:
        """Start paused. libvirt ends the machine if this process dies, however it dies."""
        hardware = self._hardware
        self._rules.write_bytes(
            sandbox.arguments(
                readable=[hardware.kernel, hardware.initramfs, *hardware.read_only_disks],
                writable=[hardware.scratch, self.overlay, hardware.screen],
                devices=[Path("/dev/kvm")] if hardware.shape.accelerator == "kvm" else [],
            )
        )
        self._rules.chmod(0o644)
        flags = libvirt.VIR_DOMAIN_START_PAUSED | libvirt.VIR_DOMAIN_START_AUTODESTROY
        with _blaming_the_host("start a machine"):
            self._domain = self._daemon.revived().createXML(self.xml, flags)
            self.pid = self._daemon.pid_of(self.name)
            self._process = os.pidfd_open(self.pid)
            self.cgroup.confine(self.pid)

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
            self._monitor("screendump", {"filename": str(self._hardware.screen)})
            with self._hardware.screen.open("rb") as file:
                return file.read(limits.SCREEN_BYTES)

    def freeze_disk(self) -> None:
        flags = libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_DISK_ONLY
        flags |= libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_NO_METADATA
        with _blaming_the_host("snapshot a machine"), self._watchdog():
            self._domain.snapshotCreateXML(definition.snapshot_xml(self.overlay), flags)

    def save_state(self, path: Path) -> None:
        """Save a paused machine. A template's memory is in its file already, and is left out."""
        with _blaming_the_host("save a machine"), path.open("wb") as file:
            self._skip_file_memory(self._hardware.memory == "template")
            self._monitor("migrate-set-parameters", {"max-bandwidth": _UNLIMITED_BANDWIDTH})
            with self._migration("migrate") as stream:
                while block := stream.recv(limits.MIB):
                    file.write(block)

    def load_state(self, path: Path) -> None:
        with _blaming_the_host("restore a machine"), path.open("rb") as file:
            self._skip_file_memory(self._hardware.memory == "fork")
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
