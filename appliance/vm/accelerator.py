"""KVM and sVirt, but only on evidence: /dev/kvm can exist, open, and still run nothing."""

from functools import partial
from pathlib import Path
from typing import Literal

from appliance.documents import Record, read_record, write_json
from appliance.errors import AleError
from appliance.host import programs
from appliance.host.processor import processor
from appliance.host.state import State
from appliance.imaging.image import Image
from appliance.vm import disks
from appliance.vm.assembly import Origin
from appliance.vm.daemon import has_selinux
from appliance.vm.definition import Accelerator, Shape
from appliance.vm.launcher import Launcher

_RECORD = "accelerator.json"
_TRIAL_PATIENCE_SEC = 30


class Choice(Record):
    format: Literal[1] = 1
    accelerator: Accelerator
    why_not_kvm: str | None = None
    has_svirt: bool = False


async def obstacle(state: State) -> str | None:
    """What rules KVM out without a trial."""
    if not {"vmx", "svm"} & set(processor().flags):
        return "the processor shows no virtualization extensions; enable VT-x or AMD-V"
    try:
        await programs.run(state.account, "test", "-r", "/dev/kvm", "-a", "-w", "/dev/kvm")
    except programs.ProgramError:
        return f"{state.account.name} cannot open /dev/kvm; add that account to the group kvm"
    return None


async def choose(state: State, launcher: Launcher, boot: Image) -> Choice:
    """The outcome of a trial boot stands until the host restarts."""
    reason = await obstacle(state)
    if reason and not has_selinux():
        return Choice(accelerator="tcg", why_not_kvm=reason)
    since_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    trial = partial(_try_out, state, launcher, boot, reason)
    async with state.store("templates").obtain(f"kvm-{since_boot}", trial) as folder:
        choice = read_record(folder / _RECORD, Choice)
    launcher.has_svirt = choice.has_svirt
    return choice


async def _try_out(
    state: State, launcher: Launcher, boot: Image, reason: str | None, draft: Path
) -> None:
    if not reason and (failure := await _failure(state, launcher, boot, "kvm")):
        reason = f"a trial boot with KVM failed: {failure}"
    accelerator: Accelerator = "tcg" if reason else "kvm"
    launcher.has_svirt = has_selinux()
    has_svirt = launcher.has_svirt and not await _failure(state, launcher, boot, accelerator)
    choice = Choice(accelerator=accelerator, why_not_kvm=reason, has_svirt=has_svirt)
    write_json(draft / _RECORD, choice)


async def _failure(state: State, launcher: Launcher, boot: Image, how: Accelerator) -> str | None:
    origin = Origin(boot, Shape(accelerator=how, cpus=1, memory_mb=256))
    try:
        async with (
            disks.placeholders(state) as placeholders,
            launcher.launch(origin, placeholders, _TRIAL_PATIENCE_SEC),
        ):
            return None
    except AleError as error:
        return str(error)
