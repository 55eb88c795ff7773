"""The host's side: what a live QEMU process is, has and can open."""

import os
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from appliance.audit.findings import Check, Claim
from appliance.host.state import State
from appliance.vm.machine import Machine

_NAMESPACES = ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts")
_DEVICES = {"emulator", "disk", "controller", "channel", "serial", "console", "input"}
_PLACEHOLDERS = ("audio", "memballoon")
_NO_FILES = ("socket:", "pipe:", "anon_inode:", "/dev/null", "/dev/kvm", "/memfd:")


def _check(name: str, claim: str, holds: bool | None, evidence: object) -> Check:
    return Claim.that(name, claim).judged("host", holds, evidence)


class Qemu:
    def __init__(self, machine: Machine) -> None:
        self._process = machine.domain.process()
        self._machine = machine
        self._proc = Path(f"/proc/{self._process.pid}")
        self._domain = fromstring(machine.domain.live_xml())

    def examine(self, state: State, neighbour: Machine, tests: list[Path]) -> Iterator[Check]:
        yield from self._privileges()
        yield self._devices()
        yield from self._descriptors()
        yield from self._limits()
        theirs = [*neighbour.hardware.writable, *filter(None, [neighbour.drive])]
        for name, what, paths in (
            ("neighbour", "another machine's files", theirs),
            ("signing-key", "the signing key", [f for f in state.keys.iterdir() if f.is_file()]),
            ("task-files", "a task's tests", tests),
            ("libvirt", "libvirt's socket", list(state.runtime.glob("v/libvirt/libvirt-sock"))),
        ):
            yield self._out_of_reach(name, what, paths)

    def _privileges(self) -> Iterator[Check]:
        rows = (line.partition(":") for line in (self._proc / "status").read_text().splitlines())
        status = {key: value.split() for key, _, value in rows}

        def shown(*keys: str) -> str:
            return ", ".join(f"{key} {' '.join(status[key]) or 'none'}" for key in keys)

        account = pwd.getpwuid(self._process.uids().effective).pw_name
        is_root = "0" in status["Uid"] + status["Gid"] + status["Groups"]
        ids = f"{account}: {shown('Uid', 'Gid', 'Groups')}"
        yield _check("account", "QEMU is not root", not is_root, ids)
        held = ("CapPrm", "CapEff", "CapAmb")
        is_bare = not any(int(status[key][0], 16) for key in held) and status["NoNewPrivs"] == ["1"]
        claim = "it has no capability, and can gain none"
        yield _check("capabilities", claim, is_bare, shown(*held, "NoNewPrivs"))
        argv = self._process.cmdline()
        asked = argv[argv.index("-sandbox") + 1] if "-sandbox" in argv else "off"
        is_filtered = status["Seccomp"] == ["2"] and asked.startswith("on,")
        claim = "its system calls are filtered"
        yield _check("seccomp", claim, is_filtered, f"{shown('Seccomp')}, -sandbox {asked}")
        own = {kind: (self._proc / "ns" / kind).readlink() for kind in _NAMESPACES}
        shared = [k for k in _NAMESPACES if own[k] == Path("/proc/self/ns", k).readlink()]
        evidence = f"shares {_listed(shared)}" if shared else _listed(own.values())
        yield _check("namespaces", "it has namespaces of its own", not shared, evidence)

    def _devices(self) -> Check:
        devices = [each for each in self._domain.iterfind("devices/*") if not _is_none(each)]
        others = [each.tag for each in devices if each.tag not in _DEVICES]
        writable = [e for e in devices if e.tag == "disk" and e.find("readonly") is None]
        tags = _listed(sorted(each.tag for each in devices))
        claim = "it has disks, of which one is writable, a channel, a console and a keyboard"
        return _check("devices", claim, not others and len(writable) == 1, tags)

    def _descriptors(self) -> Iterator[Check]:
        hardware, held = self._machine.hardware, set()
        for link in (self._proc / "fd").iterdir():
            with suppress(FileNotFoundError):
                held.add(str(link.readlink()))
        files = sorted(name for name in held if not name.startswith(_NO_FILES))
        own = {*hardware.writable, *hardware.readable}
        name = self._machine.domain.name  # libvirt names its log and its pid file after it
        foreign = [file for file in files if Path(file) not in own and Path(file).stem != name]
        claim = "the files that it holds open are its own"
        yield _check("open-files", claim, not foreign, _listed(foreign or files))
        table = (self._proc / "net/dev").read_text().splitlines()[2:]
        interfaces = [line.partition(":")[0].strip() for line in table]
        count = sum(name.startswith("socket:") for name in held)
        kinds = _listed(_protocols(self._proc))
        evidence = f"{count} sockets ({kinds}); interfaces: {_listed(interfaces)}"
        is_local = kinds.startswith("UNIX") and "," not in kinds and interfaces == ["lo"]
        yield _check("sockets", "it has only local sockets, and no network", is_local, evidence)

    def _limits(self) -> Iterator[Check]:
        shape, domain = self._machine.hardware.shape, self._domain
        core = (self._proc / "limits").read_text().partition("Max core file size")[2].split()[1]
        size = int(domain.findtext("vcpu", "0")), int(domain.findtext("memory", "0")) >> 10
        evidence = f"{size[0]} processors, {size[1]} MiB, core dumps of {core} bytes"
        is_bounded = size == (shape.cpus, shape.memory_mb) and core == "0"
        claim = "it has the size that was asked for, and dumps no core"
        yield _check("limits", claim, is_bounded, evidence)
        caps = self._machine.domain.cgroup.caps_on(self._process.pid)
        evidence = _listed(f"{name} {value}" for name, value in caps.items())
        holds = all(value.isdecimal() for value in caps.values()) if caps else None
        claim = "a control group caps its memory and threads"
        yield _check("cgroups", claim, holds, evidence or "this account can make none here")
        label = domain.findtext("seclabel[@model='selinux']/label")
        holds = label in (self._proc / "attr/current").read_text() if label else None
        evidence = label or "this host has no SELinux under which a machine starts"
        yield _check("svirt", "it has an sVirt label of its own", holds, evidence)

    def _out_of_reach(self, name: str, what: str, paths: list[Path]) -> Check:
        """Each is looked up from QEMU's own root, from which its own disk is found."""
        reached = list(filter(self._can_reach, paths))
        is_sound = bool(paths) and all(map(os.path.exists, paths))
        is_sound &= self._can_reach(self._machine.hardware.scratch)
        evidence = f"it reaches {_listed(reached)}" if reached else f"not there: {_listed(paths)}"
        return _check(name, f"it cannot open {what}", is_sound and not reached, evidence)

    def _can_reach(self, path: Path) -> bool:
        return (self._proc / "root" / path.resolve().relative_to("/")).exists()


def _protocols(proc: Path) -> list[str]:
    found = set()
    for link in (proc / "fd").iterdir():
        with suppress(OSError):  # it is no socket
            name = os.getxattr(link, "system.sockprotoname").rstrip(b"\0").decode()
            found.add(name.partition("-")[0])
    return sorted(found)


def _is_none(device: Element) -> bool:
    return device.tag in _PLACEHOLDERS and "none" in device.attrib.values()


def _listed(things: Iterable[object]) -> str:
    return ", ".join(map(str, things))
