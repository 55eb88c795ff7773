"""A Debian disk with real cloud-init, imported under BIOS and UEFI, edited, and given tasks."""

import os
import shutil
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from appliance import digests, shipped
from appliance.host import locks, programs
from appliance.imaging.library import Library
from appliance.taskspec.tree import Tree
from appliance.vm.payload import write_seed
from tests.conftest import Ale
from tests.harbor.tasks import STUB_DNS
from tests.imported.disks import debian
from tests.imported.wine import python_zip
from tests.models.wire import Say
from tests.rig import V1
from tests.viewer import Viewer
from tests.vm.conftest import wait_until
from tests.vm.test_programs import PROGRAMS

UUID, MAC = "0f3c9a52-7d41-4b6e-9c11-5a2e8d7b6c40", "02:a1:e0:00:00:2a"
SMALL = ("--os", "linux", "--memory-mb", 1024)
SOLVE = "echo 42 >answer.txt"


@pytest.fixture(scope="session")
def disk(warm_state):
    return debian(warm_state)


@pytest.fixture(scope="session")
def licensed(warm_state, disk):
    """Under UEFI, with a TPM, a card and a licence. It is kept until its installer changes."""
    made_of = [disk.parent.name, Tree.scan(shipped.GUEST_AGENT / "installer").digest()]
    name = f"licensed-{digests.short(digests.of_value(made_of))}"
    with locks.exclusive(warm_state.directory("tests")):
        if name not in [image.record.name for image in Library(warm_state)]:
            pins = ("--uuid", UUID, "--mac", MAC.upper().replace(":", "-"), "--licence", "Solver")
            ale = Ale(warm_state.root, warm_state.root)
            ale("image", "import", disk, *SMALL, "--name", name, "--tpm", *pins)
    return name


@pytest.fixture
def task_on(make_task):
    def make(image, files=None, **more):
        task = make_task(files, **more)
        manifest = (task / "task.toml").read_text()
        manifest = manifest.replace('docker_image = "ale-base"', f'vm_image = "{image}"')
        (task / "task.toml").write_text(manifest.replace('environment_mode = "unset"', ""))
        return task

    return make


@contextmanager
def answering(words):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(words)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def forget(ale):
    """Images to remove when the test ends, with the snapshots that need them."""
    names = []
    yield names.append
    for episode in ale.cwd.glob("runs/*/*/lock.json"):
        ale.start("snapshot", "rm", episode.parent).communicate()
    for name in names:
        ale.start("image", "rm", name).communicate()


def test_a_licensed_image_has_its_identity_and_a_card_that_reaches_only_its_server(
    graded, licensed, task_on, script, policy
):
    with answering(b"42\n") as ours, answering(b"reached\n") as other:
        forwards = f"""[{{name = "solver", port = 27000, to = "lic.lab:{ours}"}},
            {{name = "other", port = 27001, to = "lic.lab:{other}"}}]"""
        agent = script(f"""
            until cat </dev/tcp/lic.lab/{ours} >answer.txt; do sleep 0.5; done 2>/dev/null
            cat </dev/tcp/127.0.0.1/27000
            for to in {{lic.lab,10.0.2.2}}/{other} 127.0.0.1/27001 {{10.0.2.2,no.lab}}/{ours}; do
                timeout 9 bash -c "cat </dev/tcp/$to"
            done 2>/dev/null
            cat /sys/class/net/e*/address /sys/class/tpm/tpm0/tpm_version_major uuid
            ls -d /sys/firmware/efi
        """)
        setup = {"environment/setup/setup.sh": "cat /sys/class/dmi/id/product_uuid >$ALE_HOME/uuid"}
        options = ("--agent", agent, "--policy", policy(forwards=forwards))
        hosts = {"TEST_HOSTS": "lic.lab no.lab"}
        episode = graded("run", task_on(licensed, setup), *options, **STUB_DNS, **hosts)
    assert episode.outcome == ("completed", 1)
    assert episode.read("logs/agent.stdout").split() == ["42", MAC, "2", UUID, "/sys/firmware/efi"]
    machines = [(m["role"], m["start"], m["licences"]) for m in episode.lock["machines"]]
    assert machines == [(role, "fork", ["solver"]) for role in ("solver", "verifier")]
    assert episode.lock["waived"] == []


def test_what_the_host_lacks_is_refused_by_name(ale, licensed, make_task, task_on):
    tasks = {
        "needs the licence matlab": make_task(name="a", environment='licences = ["MATLAB"]'),
        "only an imported image can drive": make_task(name="b", environment="gpus = 1"),
        "environment.gpus asks for 1 H100": task_on(
            licensed, name="c", environment='gpus = 1\ngpu_types = ["H100"]'
        ),
        "larger --disk-gb": task_on(licensed, name="d", environment="storage_mb = 9000"),
        "ale image import DISK --name lost": task_on("registry.lab/vms/Lost:1", name="e"),
    }
    for refusal, task in tasks.items():
        assert refusal in ale("run", task, "--agent", "nop", status=3).stderr


@pytest.mark.slow
def test_it_keeps_the_contract_under_uefi(ale, licensed):
    assert {each["state"] for each in ale.json("doctor", "--image", licensed)} == {"ok"}


@pytest.mark.slow
def test_it_is_graded_apart_if_it_can_be_and_else_says_what_was_lost(
    ale, graded, licensed, task_on, script
):
    apart = graded("run", task_on(licensed, mode="unset"), "--agent", "oracle")
    assert (apart.lock["verification"]["mode"], apart.outcome[1]) == ("separate", 1)
    assert "42" in ale("shell", apart.folder, "--", "cat", "answer.txt").stdout
    task = task_on(licensed, mode="shared", name="shared")
    shared = graded("run", task, "--agent", script(f"{SOLVE}; sleep 999 &"), "--keep", "memory")
    assert (shared.lock["waived"], shared.outcome[1]) == (["imported.unwatched_grader"], 1)
    again = graded("regrade", shared.folder)
    assert (again.lock["machines"][0]["start"], again.outcome[1]) == ("saved-memory", 1)


@pytest.mark.slow
def test_seats_limit_how_many_run_at_once(ale, licensed, task_on, script):
    options = ("--agent", script(f"sleep 5; {SOLVE}"), "-n", 3)
    episodes = ale.json("run", task_on(licensed), *options)["episodes"]
    spans = sorted((each["started_at"], each["finished_at"]) for each in episodes)
    assert spans[1][0] < spans[0][1], "the tests' settings give it two seats"
    assert spans[2][0] >= min(spans[0][1], spans[1][1])


@pytest.mark.slow
def test_a_program_runs_in_it_from_its_bundle(with_model, model, licensed, task_on):
    model.model, dialect, _, run = PROGRAMS["codex-cli"]
    model.script += [run(SOLVE), Say("Done.")]
    assert with_model(task_on(licensed), "codex-cli", "--dialect", dialect).outcome[1] == 1


@pytest.mark.slow
def test_a_build_script_adds_a_layer_once(ale, graded, licensed, task_on, script, forget):
    build = {
        "environment/build.sh": f"cp given /etc/answer # {time.time()}",
        "environment/given": "42\n",
    }
    forget("tests/sample")
    agent = script("cp /etc/answer answer.txt")
    first, second = (graded("run", task_on(licensed, build), "--agent", agent) for _ in "ab")
    assert first.outcome == second.outcome == ("completed", 1)
    assert [(e.folder / "logs/build.log").exists() for e in (first, second)] == [True, False]
    broken = task_on(licensed, {"environment/build.sh": "echo no licence; exit 4"}, name="broken")
    assert "status 4:\nno licence" in ale("image", "build", broken, status=3).stderr


@pytest.mark.slow
def test_a_vmdk_is_imported_under_bios_and_edited_across_a_reboot(
    ale, graded, disk, task_on, script, tmp_path, forget
):
    vmdk = tmp_path / "Läb disk.VMDK"
    subprocess.run(["qemu-img", "convert", "-O", "vmdk", disk, vmdk], check=True)
    forget("läb-disk")
    (image,) = ale.json("image", "import", vmdk, *SMALL, "--firmware", "bios", "--disk-gb", 3)
    assert (image["name"], image["computer"]["disk_mb"]) == ("läb-disk", 3072)
    assert {each["state"] for each in ale.json("doctor", "--image", "läb-disk")} == {"ok"}

    with (
        answering(b"42\n") as port,
        _at_the_console(
            ale, "edit", "läb-disk", "--memory-mb", 1024, "--allow-host", f"files.lab:{port}"
        ) as type_in,
    ):
        type_in("touch /opt/before; reboot\n")
        type_in(f"until cat </dev/tcp/files.lab/{port} >/opt/answer; do sleep 1; done; poweroff\n")
    agent = script("test -e /opt/before -a ! -e /sys/firmware/efi && cp /opt/answer answer.txt")
    assert graded("run", task_on("läb-disk"), "--agent", agent).outcome == ("completed", 1)


@pytest.mark.slow
def test_a_disk_without_cloud_init_is_installed_by_hand_on_sata(
    ale, graded, disk, task_on, tmp_path, forget
):
    own = shutil.copyfile(disk, tmp_path / "own.img")
    switch_off = "write /dev/null /etc/cloud/cloud-init.disabled"
    debugfs = [programs.find("debugfs"), "-w", "-R", switch_off, f"{own}?offset=10485760"]
    subprocess.run(debugfs, check=True)
    forget("own")
    with _at_the_console(ale, "import", own, *SMALL, "--installer", "--desktop") as type_in:
        type_in("mount -L cidata /mnt && sh /mnt/install.sh\n")
    text = "The {quick} brown \\fox, 0123456789 ~!@#$%^&*()_+|:<>?"
    agent = tmp_path / "agent.py"
    agent.write_text(TYPIST.format(text=f"echo '{text}' >/home/user/answer.txt\n"))
    episode = graded("run", task_on("own"), "--agent", "agent:Typist")
    assert episode.read("artifacts/0/answer.txt") == f"{text}\n"
    assert 'bus="sata"' in episode.read("machines/solver.xml")


TYPIST = """
from appliance.harnesses.base import Harness

class Typist(Harness):
    name, dialects = "typist", ()

    async def act(self, session):
        await session.shell("for _ in 1 2 3; do yes &>/dev/null & done")
        assert await session.machine.desk.has_lamps()
        await session.machine.desk.type({text!r})
        await session.shell("pkill yes; until [ -s answer.txt ]; do sleep 0.2; done", 30)
"""


@pytest.mark.slow
def test_a_task_of_the_first_form_runs_in_it(graded, licensed, script, tmp_path):
    task = shutil.copytree(V1 / "tasks", tmp_path / "tasks") / "finance/sum_invoices"
    card = task / "task_card.json"
    card.write_text(card.read_text().replace("cpu-free-ubuntu", f"ubuntu/{licensed}"))
    agent = script("echo 42 >/media/user/data/agenthle/finance/sum_invoices/base/output/total.txt")
    episode = graded("run", task, "--agent", agent)
    assert episode.outcome == ("completed", 1)
    assert episode.lock["waived"] == ["imported.exposed_tests", "imported.unwatched_grader"]


@pytest.mark.slow
def test_the_machine_that_would_install_windows_starts_and_can_be_given_up(ale, tmp_path):
    """Its media are no Windows, so it gets as far as its firmware's screen."""
    with (tmp_path / "media.iso").open("wb") as iso:
        write_seed({}, iso)
    media = ("--iso", "media.iso", "--drivers", "media.iso", "--memory-mb", 1024, "--disk-gb", 20)
    assert "needs --python" in ale("image", "windows", *media, status=3).stderr
    process = ale.start("image", "windows", *media, "--python", python_zip())
    socket = _socket_of(process)

    def shows_something():
        with Viewer(socket) as viewer:
            return (picture := viewer.picture()).width > 640 and picture.getbbox()

    wait_until(shows_something)
    process.terminate()
    assert (process.wait(), os.path.lexists(socket)) == (130, False)
    process.communicate()
    assert "windows" not in [image["name"] for image in ale.json("image", "list")]


def _socket_of(process):
    return next(line for line in process.stderr if "vncviewer" in line).split()[4].rstrip(";")


@contextmanager
def _at_the_console(ale, *arguments):
    """Yields a way to type a line at the prompt of root, who is signed in there."""
    process = ale.start("image", *arguments, **STUB_DNS, TEST_HOSTS="files.lab")
    socket = _socket_of(process)

    def is_at_a_prompt():
        """Debian's greeting fills a dozen lines, and then nothing but the cursor changes."""
        sizes = []
        for _ in range(8):
            with Viewer(socket) as viewer:
                picture = viewer.picture()
            sizes.append((picture.size, (picture.getbbox() or [0] * 4)[2]))
            time.sleep(1)
        return (
            len(set(sizes)) == 1
            and picture.size == (1280, 800)
            and (picture.getbbox() or [0] * 4)[3] > 160
        )

    def type_in(line):
        wait_until(is_at_a_prompt, 600)
        with Viewer(socket) as viewer:
            viewer.type(line)
        time.sleep(10)

    try:
        yield type_in
        assert process.wait(900) == 0, process.stderr.read()
    finally:
        process.kill()
        process.communicate()
