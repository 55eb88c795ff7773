"""What the host promises of each QEMU, read from the live process."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from appliance.vm import accelerator
from appliance.vm.domain import Domain
from appliance.vm.machine import Machine
from tests.rig import MEMORY_MB, Rig, qemu_process, shell


def status_of(process):
    rows = (line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {key: value.split() for key, value in rows}


async def test_qemu_is_unprivileged_under_seccomp_and_has_no_network(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        qemu = qemu_process(machine.domain.pid)
        status = status_of(qemu)
        assert "0" not in status["Uid"] + status["Gid"]
        assert int(status["CapEff"][0], 16) == int(status["CapPrm"][0], 16) == 0
        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        for kind in ("net", "pid", "mnt", "ipc", "user"):
            assert (qemu / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
        assert (await shell(machine, "ls /sys/class/net"))[1] == "lo"
        _, devices = await shell(
            machine, "cat /sys/bus/virtio/devices/*/device; ls /sys/bus/pci/devices"
        )
        assert sorted(devices.split()) == ["0x0002"] * 5 + ["0x0003"]  # five disks, one channel


async def test_qemu_sees_its_own_files_and_no_others(warm_state, tmp_path):
    async with Rig.open(warm_state) as rig, rig.machine() as mine, rig.machine() as other:
        root = qemu_process(mine.domain.pid) / "root"

        def is_visible(path):
            assert path.exists()
            return (root / path.relative_to("/")).exists()

        assert is_visible(mine.hardware.scratch)
        hidden = [other.hardware.scratch, other.hardware.payload, warm_state.root / "templates"]
        hidden += [warm_state.runtime / "v/libvirt/libvirt-sock", tmp_path, Path(__file__)]
        assert list(filter(is_visible, hidden)) == []
        for read_only in (mine.hardware.image, mine.hardware.scratch.parent):
            assert os.statvfs(root / read_only.relative_to("/")).f_flag & os.ST_RDONLY


async def test_a_fork_cannot_change_its_template(warm_state):
    async with Rig.open(warm_state) as rig:
        template = await rig.template(1, MEMORY_MB)
        with template.origin.ram.open("r+b", buffering=0) as ram, pytest.raises(PermissionError):
            ram.write(b"x")


def test_where_forks_fail_machines_cold_boot_and_the_runlock_says_so(
    private_state, ale, graded, make_task, monkeypatch
):
    shutil.rmtree(private_state.root / "templates")
    save = Domain.save_state

    def save_half(self, path):
        save(self, path)
        os.truncate(path, path.stat().st_size // 2)

    async def make_template():
        async with Rig.open(private_state) as rig:
            return await rig.template(1, MEMORY_MB)

    monkeypatch.setattr(Domain, "save_state", save_half)
    assert asyncio.run(make_template()).self_test_failure

    ale.state = private_state.root
    episode = graded("run", make_task(mode="shared"), "--agent", "oracle")
    assert episode.outcome == ("completed", 1)
    (machine,) = episode.lock["machines"]
    assert machine["start"] == "cold-boot"
    assert "could not restore a machine" in machine["cold_boot_reason"]


async def test_the_self_test_fails_forks_with_a_wrong_clock(private_state, monkeypatch):
    shutil.rmtree(private_state.root / "templates")
    ask = Machine._ask

    async def wake_forks_an_hour_late(self, operation, **arguments):
        if (operation, self.hardware.memory) == ("wake", "fork"):
            arguments["now"] -= 3600
        return await ask(self, operation, **arguments)

    monkeypatch.setattr(Machine, "_ask", wake_forks_an_hour_late)
    async with Rig.open(private_state) as rig:
        assert "wrong time" in (await rig.template(1, MEMORY_MB)).self_test_failure


async def test_kvm_is_used_only_if_a_trial_boot_works(private_state, monkeypatch):
    async def nothing_against_it(_):
        return None

    is_really_there = not await accelerator.obstacle(private_state)
    monkeypatch.setattr(accelerator, "obstacle", nothing_against_it)
    async with Rig.open(private_state) as rig, rig.machine() as machine:
        assert (await shell(machine, "echo running"))[1] == "running"
        if not is_really_there:
            assert rig.hypervisor.choice.accelerator == "tcg"
            assert "trial boot" in rig.hypervisor.choice.why_not_kvm


def test_doctor_passes_here_and_names_the_fix_for_a_bad_setting(private_state, ale):
    ale.state = private_state.root
    assert "problem" not in {found["state"] for found in ale.json("doctor")}
    (private_state.root / "settings.toml").write_text("snapshot_quota = 5")
    (problem,) = [found for found in ale.json("doctor", status=1) if found["state"] == "problem"]
    assert "did you mean snapshot_quota_mb?" in problem["detail"]
    assert problem["fix"]
