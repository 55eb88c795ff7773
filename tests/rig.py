"""Real machines for tests and benchmarks, in a state directory of their own."""

import os
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from appliance.host.state import State, default_directory
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.imaging.library import Library
from appliance.vm import disks
from appliance.vm.guest import Command
from appliance.vm.hypervisor import Hypervisor

V1 = Path(__file__).parent / "fixtures/v1"
MEMORY_MB = 1024
PATIENCE_SEC = 120


def scratch_state():
    """It is kept between runs, so that images are built once."""
    default = default_directory()
    return Path(os.environ.get("ALE_TEST_STATE_DIR") or default.with_name(f"{default.name}-test"))


def quietly(image, data):
    pass


@dataclass
class Rig:
    state: State
    hypervisor: Hypervisor
    base: Image

    @classmethod
    @asynccontextmanager
    async def open(cls, state):
        async with (
            Hypervisor.open(state, PATIENCE_SEC, quietly) as hypervisor,
            Library(state).recipe(recipes.BASE, quietly) as base,
        ):
            yield cls(state, hypervisor, base)

    async def template(self, cpus, memory_mb):
        return await self.hypervisor.template(self.hypervisor.shape(cpus, memory_mb))

    @asynccontextmanager
    async def disks(self, image=None, bundle=None):
        async with disks.blank(self.state, 4096) as blank:
            yield disks.Disks.of(image or self.base, blank, bundle)

    @asynccontextmanager
    async def machine(self, cpus=1, memory_mb=MEMORY_MB, **images):
        template = await self.template(cpus, memory_mb)
        async with (
            self.disks(**images) as pair,
            self.hypervisor.machine(template.origin, pair) as machine,
        ):
            yield machine


async def shell(machine, script, user="root", timeout=120):
    """A script's exit and its output, both streams together."""
    output = bytearray()
    command = Command(["bash", "-c", script], timeout, user)
    ending = await machine.run(command, lambda _, data: output.extend(data))
    return ending, output.decode(errors="replace").strip()


def qemu_process(sandbox_pid):
    """The /proc folder of the QEMU inside the sandbox that libvirt started."""
    process = Path(f"/proc/{sandbox_pid}")
    while not (process / "comm").read_text().startswith("qemu"):
        (child,) = (process / f"task/{process.name}/children").read_text().split()
        process = Path(f"/proc/{child}")
    return process
