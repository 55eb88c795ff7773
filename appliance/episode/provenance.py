"""From the things that an episode used to their entries in the RunLock."""

import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import appliance
from appliance import digests, shipped
from appliance.imaging.image import INITRAMFS, KERNEL, Image
from appliance.policy.model import Policy
from appliance.records import runlock
from appliance.taskspec import anchor
from appliance.taskspec.model import Task
from appliance.taskspec.tree import Tree
from appliance.vm import cgroups
from appliance.vm.assembly import guest_agent
from appliance.vm.hypervisor import Hypervisor


@cache
def grader_library() -> Tree:
    return Tree.scan(shipped.ALE_VERIFY)


@cache
def of_framework() -> runlock.Framework:
    commit = None
    if (shipped.ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(shipped.ROOT), "rev-parse", "HEAD"]
            commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return runlock.Framework(
        version=appliance.__version__,
        commit=commit,
        content_digest=Tree.scan(Path(appliance.__file__).parent, skip=["_shipped"]).digest(),
        guest_agent=guest_agent().digest(),
    )


def of_task(task: Task) -> runlock.TaskIdentity:
    return runlock.TaskIdentity(
        name=task.name,
        form=task.form,
        harbor_digest=task.harbor_digest,
        spec_hash=task.spec_hash,
        content_digest=task.content_digest,
        assets_digest=task.assets_digest,
        environment_digest=task.environment.image.digest,
        labels=task.labels,
        metric=recorded.metric if (recorded := anchor.read_anchor(task.files)) else None,
        source=runlock.Source(path=task.reference),
    )


def of_policy(policy: Policy) -> runlock.AppliedPolicy:
    rules = policy.rules.model_dump(mode="json")
    sites = {str(site.path): site.digest for site in policy.sites}
    return runlock.AppliedPolicy(name=policy.name, digest=policy.digest, rules=rules, sites=sites)


def of_host(hypervisor: Hypervisor, policy: Policy) -> runlock.Host:
    emulated = hypervisor.choice.accelerator == "tcg"
    return runlock.Host(
        accelerator=hypervisor.choice.accelerator,
        why_not_kvm=hypervisor.choice.why_not_kvm,
        time_factor=policy.rules.time.emulation_factor if emulated else 1,
        kernel=hypervisor.boot.record.files[KERNEL],
        initramfs=hypervisor.boot.record.files[INITRAMFS],
        svirt="selinux" if hypervisor.choice.has_svirt else None,
        cgroups=cgroups.controllers(),
        qemu=hypervisor.versions["qemu"],
        libvirt=hypervisor.versions["libvirt"],
    )


def of_image(image: Image) -> runlock.ImageIdentity:
    return runlock.ImageIdentity(
        name=image.record.name,
        image_source_identity=image.record.source_digest,
        input_identity=digests.PREFIX + image.key,
        prepared_identity=image.record.digest,
        base_materials=image.record.bases,
        stand_ins=image.record.stand_ins,
    )
