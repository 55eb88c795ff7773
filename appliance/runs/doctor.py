"""`ale doctor`: check the host, and name the fix for each problem."""

import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from appliance import limits
from appliance.errors import AleError, HostError
from appliance.host import programs
from appliance.host.state import VARIABLE, State
from appliance.host.threads import in_thread
from appliance.imaging.buildah import Buildah
from appliance.records.keys import Keyring

_PACKAGES = {
    "buildah": "buildah",
    "bwrap": "bubblewrap",
    "libvirtd": "libvirt-daemon libvirt-daemon-driver-qemu",
    "mke2fs": "e2fsprogs",
    "mkfs.erofs": "erofs-utils",
    "mmdebstrap": "mmdebstrap",
    "newuidmap": "uidmap",
    "qemu-img": "qemu-utils",
    "qemu-system-x86_64": "qemu-system-x86",
    "runc": "runc",
    "swtpm": "swtpm",
    "tini": "tini",
}
_ENOUGH_SPACE = 10 * limits.GIB
_SETUP = "run ./just setup"


@dataclass(frozen=True)
class Diagnosis:
    check: str
    state: Literal["ok", "warning", "problem"]
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class _Check:
    name: str
    probe: Callable[[State], Awaitable[str]]
    fix: str
    severity: Literal["warning", "problem"] = "problem"


async def examine(state: State) -> list[Diagnosis]:
    return [await _diagnose(check, state) for check in _CHECKS]


async def _diagnose(check: _Check, state: State) -> Diagnosis:
    try:
        return Diagnosis(check.name, "ok", await check.probe(state))
    except (AleError, OSError, ImportError) as error:
        return Diagnosis(check.name, check.severity, str(error), check.fix)


async def programs_are_installed(_: State) -> str:
    missing = [name for name in _PACKAGES if not shutil.which(name, path=programs.PATH)]
    if missing:
        packages = " ".join(_PACKAGES[name] for name in missing)
        raise HostError(f"missing {', '.join(missing)} (Debian packages: {packages})")
    return f"all {len(_PACKAGES)} are installed"


async def machines_have_an_account(state: State) -> str:
    account = state.account
    for file in (Path("/etc/subuid"), Path("/etc/subgid")):
        owners = {line.partition(":")[0] for line in file.read_text().splitlines()}
        if not owners & {account.name, str(account.uid)}:
            raise HostError(f"{account.name} has no range in {file}, which builds need")
    return f"builds, libvirt and QEMU run as {account.name}"


async def state_is_usable(state: State) -> str:
    with state.workspace.directory():
        quota = state.settings.snapshot_quota_mb
    return f"{state.root}, with {quota} MB for snapshots"


async def there_is_space(state: State) -> str:
    free = shutil.disk_usage(state.directory("work")).free
    summary = f"{free / limits.GIB:.0f} GB free"
    if free < _ENOUGH_SPACE:
        raise HostError(f"only {summary}")
    return summary


async def qemu_can_be_sandboxed(state: State) -> str:
    namespaces = ("--unshare-all", "--unshare-user", "--disable-userns")
    view = ("--ro-bind", "/", "/", "--proc", "/proc")
    await programs.run(state.account, "bwrap", *namespaces, *view, "true")
    return "unprivileged namespaces work"


async def images_can_be_built(state: State) -> str:
    await Buildah(state).check()
    return "rootless buildah works"


async def libvirt_answers(state: State) -> str:
    from appliance.vm.daemon import Daemon  # libvirt-python may be what is broken

    daemon = await in_thread(Daemon, state)
    daemon.connection.close()
    return ", ".join(f"{name} {version}" for name, version in daemon.versions.items())


async def kvm_is_available(state: State) -> str:
    from appliance.vm.accelerator import obstacle

    if reason := await obstacle(state):
        raise HostError(f"machines are emulated, about 20 times slower: {reason}")
    return "present; it is used once a trial boot has worked"


async def signing_key_loads(state: State) -> str:
    return f"key {Keyring(state.keys).public_key().id[:12]}"


_CHECKS = (
    _Check("programs", programs_are_installed, _SETUP),
    _Check("account", machines_have_an_account, _SETUP),
    _Check("state", state_is_usable, f"correct that, or set {VARIABLE} to another directory"),
    _Check("space", there_is_space, f"run `ale gc`, or set {VARIABLE} to a larger disk", "warning"),
    _Check("sandbox", qemu_can_be_sandboxed, f"allow unprivileged user namespaces, or {_SETUP}"),
    _Check("builder", images_can_be_built, f"{_SETUP}, and keep the state on a local disk"),
    _Check("libvirt", libvirt_answers, _SETUP),
    _Check("kvm", kvm_is_available, "enable KVM, or accept the slower machines", "warning"),
    _Check("signing key", signing_key_loads, "restore the key, or run `ale key rotate`"),
)
