"""Machines and episodes, beside a cold boot with cloud-init and SSH."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from appliance import shipped
from appliance.host.state import VARIABLE
from appliance.taskspec.load import load_task
from appliance.vm.guest import Command
from tests.bench import baseline
from tests.bench.table import ratio_row, row, stopwatch
from tests.rig import Rig, qemu_process

MEMORY_MB = 2048
COMMANDS = 30
TRIVIAL = Path(__file__).parents[1] / "fixtures/trivial"
DOCKING = shipped.TASKS / "space/fault_adaptive_spacecraft_docking"


def ale_run(state, task, runs):
    """The whole process's seconds, and its episode's result."""
    command = [Path(sys.executable).with_name("ale"), "run", task, "--agent", "oracle", "--json"]
    seconds, done = stopwatch(
        lambda: subprocess.run(
            [*command, "--runs-dir", runs],
            env=os.environ | {VARIABLE: str(state.root)},
            capture_output=True,
            check=True,
        )
    )
    (result,) = json.loads(done.stdout)["episodes"]
    assert result["rewards"] == {"reward": 1}, result
    return seconds, result


def provision_seconds(result):
    return next(p["duration_ms"] for p in result["phases"] if p["phase"] == "provision") / 1000


async def idle_machine(state):
    """The accelerator, a machine's private megabytes when idle, and its seconds for a command."""
    async with Rig.open(state) as rig, rig.machine(memory_mb=MEMORY_MB) as machine:
        await machine.run(Command(["/bin/true"], 60, user="user"))
        await asyncio.sleep(5)
        # A second machine of the template shares its pages, as on any host that is at work.
        async with rig.machine(memory_mb=MEMORY_MB):
            rollup = (qemu_process(machine.domain.pid) / "smaps_rollup").read_text()
        fields = (line.split() for line in rollup.splitlines())
        private_mb = sum(int(row[1]) for row in fields if row[0].startswith("Private_")) / 1024
        times = []
        for _ in range(COMMANDS):
            started = time.monotonic()
            assert (await machine.run(Command(["/bin/true"], 60, user="user"))).code == 0
            times.append(time.monotonic() - started)
        return rig.hypervisor.choice.accelerator, private_mb, median(times)


async def baseline_machine(state, accelerator, boots):
    """Seconds for a cold boot, a further SSH command, and one on a connection that is kept open."""
    booting, new, kept = [], [], []
    async with baseline.cloud_image(state, lambda *_: None) as folder:
        for _ in range(boots):
            with baseline.cold_boot(state, folder, accelerator, MEMORY_MB) as (seconds, connect):
                booting.append(seconds)
                time.sleep(15)  # let the rest of the boot finish
                for _ in range(COMMANDS // boots):
                    new.append(stopwatch(partial(baseline.run_on_new_connection, connect))[0])
                with connect() as client:
                    kept += [stopwatch(partial(baseline.run, client))[0] for _ in range(COMMANDS)]
    return median(booting), median(new), median(kept)


def measure(state, options):
    accelerator, private_mb, command = asyncio.run(idle_machine(state))
    boot, ssh, open_ssh = asyncio.run(baseline_machine(state, accelerator, options.boots))
    assert load_task(TRIVIAL).environment.memory_mb == MEMORY_MB
    with tempfile.TemporaryDirectory() as runs:
        _, *trivial = (ale_run(state, TRIVIAL, runs) for _ in range(options.runs + 1))
        _, (docking, _) = (ale_run(state, DOCKING, runs) for _ in range(2))

    ratio_row("Provision phase", median(provision_seconds(r) for _, r in trivial), boot, 30)
    ratio_row("Whole `ale run`, trivial task", median(s for s, _ in trivial), boot, 7)
    ratio_row("One command, against a new SSH connection", command, ssh, 8)
    ratio_row("One command, against an open SSH connection", command, open_ssh, 8)
    row(
        "Private memory, idle 2 GB machine",
        f"{private_mb:.0f} MB",
        "",
        "",
        "120 MB",
        private_mb < 120,
    )
    row("Docking oracle episode", f"{docking:.0f} s", "", "", "300 s", docking < 300)
