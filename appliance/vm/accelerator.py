"""KVM, but only on evidence: /dev/kvm can exist, open, and still run nothing."""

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
from appliance.vm.definition import Accelerator, Shape
from appliance.vm.launcher import Launcher, Origin

_RECORD = "accelerator.json"
_TRIAL = Shape(accelerator="kvm", cpus=1, memory_mb=256)
_TRIAL_PATIENCE_SEC = 30


class Choice(Record):
    format: Literal[1] = 1
    accelerator: Accelerator
    why_not_kvm: str | None = None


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
    if reason := await obstacle(state):
        return Choice(accelerator="tcg", why_not_kvm=reason)
    since_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    trial = partial(_try_kvm, state, launcher, boot)
    async with state.store("templates").obtain(f"kvm-{since_boot}", trial) as folder:
        return read_record(folder / _RECORD, Choice)


async def _try_kvm(state: State, launcher: Launcher, boot: Image, draft: Path) -> None:
    try:
        async with (
            disks.placeholders(state) as placeholders,
            launcher.launch(Origin(boot, _TRIAL), placeholders, _TRIAL_PATIENCE_SEC),
        ):
            choice = Choice(accelerator="kvm")
    except AleError as error:
        choice = Choice(accelerator="tcg", why_not_kvm=f"a trial boot with KVM failed: {error}")
    write_json(draft / _RECORD, choice)
