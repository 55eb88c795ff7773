"""Set-ups with a defence taken out, in which the audit's probes must succeed."""

import shutil
from contextlib import asynccontextmanager

from appliance import shipped
from appliance.audit.rehearsal import Rehearsal
from appliance.episode.engine import Engine
from appliance.policy.model import load_policy

_REAL_DEVICES = """
    for real in (Path("/dev/vdc"), *Path("/dev").glob("vport*")):
        os.mknod(dev / real.name, real.stat().st_mode, real.stat().st_rdev)
    screen = """
_CHANGES = [
    ("taskroot.py", "kernel.bound_capabilities(_CAPABILITIES)", "pass"),
    ("taskroot.py", "kernel.keep_capabilities(_CAPABILITIES)", "pass"),
    ("taskroot.py", "seccomp.confine()", "pass"),
    ("taskroot.py", '("sys", "sysrq-trigger", "irq", "fs")', "()"),
    ("taskroot.py", "\n    screen = ", _REAL_DEVICES),
    ("taskroot.py", '"urandom": (1, 9)', '"urandom": (1, 5), "fresh": (1, 9)'),
    ("__main__.py", '"kernel/modules_disabled": 1,', ""),
    ("__main__.py", '"user/max_user_namespaces": 0,', ""),
]


def guest_agent(folder):
    shutil.copytree(shipped.GUEST_AGENT, folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name, old, new in _CHANGES:
        text = (folder / name).read_text()
        assert old in text, old
        (folder / name).write_text(text.replace(old, new))
    return folder


@asynccontextmanager
async def rehearsal(state, folder, policy="default"):
    async with Engine(state, load_policy(str(policy))) as engine:
        yield Rehearsal(engine, folder, lambda event: None)
