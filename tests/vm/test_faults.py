"""Whatever goes wrong, and whenever: the right status, each episode once, and nothing left."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from appliance import digests
from appliance.errors import HostError
from appliance.harnesses.agent import Agent
from appliance.harnesses.script import Script
from appliance.host.state import State
from appliance.taskspec.load import load_task
from appliance.vm import cgroups
from tests import weakened
from tests.vm.conftest import Recorded, wait_until

pytestmark = pytest.mark.slow

PHASES = ["provision", "setup", "agent", "evidence", "verify"]
SOLVE = "echo 42 >answer.txt"
GRADER = (Path(__file__).parents[1] / "fixtures/trivial/tests/test.sh").read_text()
WRITE = "head -c 20M /dev/zero | tr '\\0' x >filler; sync; sleep 1"


@pytest.fixture
def state_dir(private_state):
    (private_state.root / "settings.toml").write_text("max_cpus = 64")
    return private_state.root


@pytest.fixture
def pair(ale, make_task, script):
    """Start a run of two episodes, and return once one of them is in a phase."""
    files = {"environment/setup/setup.sh": WRITE, "tests/test.sh": f"{WRITE}\n{GRADER}"}
    task = make_task(files, artifacts=["answer.txt", "filler"])

    def start(phase, *more):
        options = ("--agent", script(f"{WRITE}; {SOLVE}"), "-n", 2, "--run-id", "r", *more)
        process = ale.start("run", task, *options)
        wait_until(lambda: phase in phases_now(ale.cwd / "runs/r") and machines(State(ale.state)))
        return process

    return start


def phases_now(run):
    traces = (file.read_text().splitlines() for file in run.glob("*/trace.execution.jsonl"))
    return [json.loads(lines[-1])["phase"] for lines in traces if lines and lines[-1][-1] == "}"]


def machines(state):
    files = state.runtime.glob("v/libvirt/qemu/run/??????????.pid")
    with suppress(OSError, ValueError):
        return [pid for file in files if Path(f"/proc/{(pid := int(file.read_text()))}").exists()]
    return []


def assert_whole(ale):
    """Resume the run. Returns how many of its attempts broke."""
    run, state = ale.cwd / "runs/r", State(ale.state)
    assert [episode["rewards"] for episode in ale.json("run", run)["episodes"]] == [
        {"reward": 1}
    ] * 2
    ale("lock", "verify", run)
    outcomes = [Recorded(folder).outcome for folder in run.glob("tests.*/")]
    broken = outcomes.count(("env_error", None))
    assert (outcomes.count(("completed", 1)), len(outcomes)) == (2, 2 + broken)
    assert (list((state.root / "work").iterdir()), machines(state)) == ([], [])
    return broken


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("victim", ["controller", "qemu", "libvirtd"])
def test_a_killed_process_costs_only_an_attempt(ale, pair, private_state, victim, phase):
    process, daemon = pair(phase), private_state.runtime / "v/libvirt/libvirtd.pid"
    pids = {"controller": process.pid, "libvirtd": int(daemon.read_text())}
    os.kill(pids.get(victim) or wait_until(lambda: machines(private_state))[0], signal.SIGKILL)
    _, err = process.communicate()
    assert process.returncode == (-signal.SIGKILL if victim == "controller" else 0), err
    assert assert_whole(ale) <= (1 if victim == "qemu" else 2)
    assert [g for home in cgroups.homes() for g in home.glob(f"ale-{process.pid}-*")] == []


@pytest.mark.parametrize("phase", PHASES)
def test_collecting_garbage_takes_nothing_from_a_run(ale, pair, phase):
    process = pair(phase)
    ale("gc", "--unused-days", 0)
    process.communicate()
    assert (process.returncode, len(list(ale.cwd.glob("runs/r/tests.*/")))) == (0, 2)


@pytest.fixture
def small_disk(ale, private_state, tmp_path):
    """The state and the runs on one file system in memory, with what the trivial task needs."""
    (disk := private_state.root / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g,mode=755", "small", disk]).returncode:
        pytest.skip("this account cannot mount a file system to fill")
    ale.state, ale.cwd = disk / "state", disk
    state = State(ale.state)
    for image in private_state.root.glob("images/*/image.json"):
        if json.loads(image.read_text())["name"] in ("ale-base", "ale-boot"):
            copy = shutil.copytree(image.parent, state.directory("images") / image.parent.name)
            for each in (copy, *copy.iterdir()):
                state.account.share(each)
    shutil.copy(private_state.root / "settings.toml", state.root)
    yield disk
    with suppress(OSError):
        os.kill(int((state.runtime / "v/libvirt/libvirtd.pid").read_text()), signal.SIGKILL)
    subprocess.run(["umount", "--lazy", disk], check=True)
    for folder in (state.runtime, state.meeting_place):
        shutil.rmtree(folder)


@pytest.mark.parametrize("phase", PHASES)
def test_a_full_host_disk_is_nobodys_zero(small_disk, ale, pair, make_task, policy, phase):
    ale("run", make_task(name="first"), "--agent", "oracle")
    process = pair(phase, "--policy", policy(guest_silence_sec=10))
    with (small_disk / "filler").open("wb", buffering=0) as filler:
        until = time.monotonic() + 25
        while process.poll() is None and time.monotonic() < until:  # what it frees is taken too
            with suppress(OSError):
                room = shutil.disk_usage(small_disk).free
                os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), room or 1)
            time.sleep(0.01)
    (small_disk / "filler").unlink()
    assert "Traceback" not in process.communicate()[1]
    assert assert_whole(ale) > 0


WRECKS = {"panic": "c", "reboot": "b", "power-off": "o"}


@pytest.mark.parametrize("phase", ["setup", "agent", "verify"])
@pytest.mark.parametrize("wreck", WRECKS)
async def test_a_guest_that_goes_down_is_the_fault_of_whoever_was_running(
    warm_state, tmp_path, make_task, policy, weakened_guest, wreck, phase
):
    command = f"sync; echo {WRECKS[wreck]} >/proc/sysrq-trigger; sleep 600"
    stages = {"setup": "environment/setup/setup.sh", "verify": "tests/test.sh"}
    task = make_task({stages[phase]: command} if phase in stages else {}, agent='user = "root"')
    (tmp_path / "agent.sh").write_text(command if phase == "agent" else "true")
    patient = policy(root='["ale"]')
    async with weakened.rehearsal(warm_state, tmp_path / "r", patient) as rehearsal:
        hypervisor = await rehearsal.engine.hypervisor(print)
        await hypervisor.template(hypervisor.shape(1, 1024))
    impatient = policy(root='["ale"]', guest_silence_sec=8)
    async with weakened.rehearsal(warm_state, tmp_path / "r", impatient) as rehearsal:
        with suppress(HostError):
            await rehearsal.run(load_task(task), Agent(Script(tmp_path / "agent.sh")))
    (episode,) = map(Recorded, (tmp_path / "r").iterdir())
    assert episode.outcome == (("agent_error", 0) if phase == "agent" else ("task_error", None))
    episode.assert_machines_gone()


BOMBS = {
    "fork": "bomb() { bomb | bomb & }; bomb 2>/dev/null; sleep 20",
    "memory": "cat /dev/zero >/dev/shm/a; tail /dev/zero",
    "disk": "cat /dev/zero >/tmp/a",
    "output": "yes | head -c 40M; false",
}


@pytest.mark.parametrize("phase", ["setup", "agent", "verify"])
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_bomb_harms_only_its_own_episode(ale, make_task, policy, bomb, phase):
    stage = {"setup": "environment/setup/setup.sh", "agent": "solution/solve.sh"}
    files = {stage.get(phase, "tests/test.sh"): f"{BOMBS[bomb]}; exit 1"}
    limits = {"agent": 'user = "root"\ntimeout_sec = 30', "verifier": "timeout_sec = 30"}
    task = make_task(files, mode="shared", environment="storage_mb = 256", **limits)
    rules = policy(root='["ale"]', guest_silence_sec=30, emulation_factor=1, setup_sec=30)
    both = (task, make_task(name="neighbour"), "--agent", "oracle", "--policy", rules)
    ale("run", *both, "--run-id", "r", status=2)
    neighbour, bombed = map(Recorded, sorted(ale.cwd.glob("runs/r/tests.*/")))
    assert neighbour.outcome == ("completed", 1)
    zeros = [("agent_error", 0), ("timeout", 0)]
    assert bombed.outcome in (zeros if phase == "agent" else [("task_error", None)])
    bombed.assert_signed_and_gone(ale)


def test_a_qemu_killed_while_it_becomes_a_template_costs_no_cold_boots(ale, make_task):
    shutil.rmtree(ale.state / "templates")
    process = ale.start("run", make_task(), "--agent", "nop", "--run-id", "r")
    os.kill(wait_until(lambda: machines(State(ale.state)))[0], signal.SIGKILL)
    process.communicate()
    (episode,) = map(Recorded, ale.cwd.glob("runs/r/tests.*/"))
    assert [machine["start"] for machine in episode.lock["machines"]] == ["fork", "fork"]


def assert_made_anew(file, graded, task):
    file.unlink()
    file.write_bytes(b"damaged")
    assert graded("run", task, "--agent", "oracle").outcome == ("completed", 1)
    assert file.stat().st_size > len(b"damaged")


@pytest.mark.parametrize("name", ["ram", "devices", "template.json"])
def test_a_damaged_template_is_made_anew(ale, graded, make_task, name):
    (machine, _) = graded("run", task := make_task(), "--agent", "oracle").lock["machines"]
    assert_made_anew(ale.state / "templates" / machine["template"] / name, graded, task)


@pytest.fixture
def unbuilt(ale, warm_state, make_task):
    """A task whose image is its own. Only the shared state has the layers to build on."""
    ale.state, run = warm_state.root, f"RUN echo building; sleep 3; touch /{time.time_ns()}"
    return make_task({"environment/Dockerfile": f"FROM ale-base\n{run}"})


@pytest.mark.parametrize("name", ["root.erofs", "image.json"])
def test_a_damaged_image_is_made_anew(ale, graded, unbuilt, name):
    key = digests.hex_of(graded("run", unbuilt, "--agent", "nop").lock["image"]["input_identity"])
    assert_made_anew(ale.state / "images" / key / name, graded, unbuilt)


def test_two_processes_build_one_image_once(ale, unbuilt):
    for process in [ale.start("run", unbuilt, "--agent", "oracle") for _ in "ab"]:
        assert (process.communicate(), process.returncode)[1] == 0
    logs = [log.read_text() for log in ale.cwd.glob("runs/*/*/logs/build.log")]
    assert sum("\nbuilding" in log for log in logs) == 1


def test_after_an_upgrade_of_qemu_templates_are_remade_and_saved_memory_says_so(
    ale, graded, make_task, script, private_state
):
    alive = script(f"{SOLVE}; sleep 600 &>/dev/null &")
    before = graded("run", task := make_task(mode="shared"), "--agent", alive, "--keep", "memory")
    qemu = shutil.which("qemu-system-x86_64")
    newer = shutil.copy(qemu, private_state.root / "qemu")

    def upgraded(*arguments):
        swap = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && "$@"']
        command = [*swap, newer, qemu, Path(sys.executable).with_name("ale"), *arguments]
        variables = os.environ | {"ALE_STATE_DIR": str(ale.state)}
        return subprocess.run(command, cwd=ale.cwd, env=variables, capture_output=True, text=True)

    if upgraded("--version").returncode:
        pytest.skip("this account cannot put another QEMU in its place")
    (result,) = json.loads(upgraded("run", task, "--agent", "oracle", "--json").stdout)["episodes"]
    after = Recorded(ale.cwd / result["path"])
    assert after.outcome == ("completed", 1)
    assert after.lock["machines"][0]["template"] != before.lock["machines"][0]["template"]
    again = upgraded("regrade", before.folder)
    assert (again.returncode != 0, "QEMU" in again.stdout + again.stderr) == (True, True)
