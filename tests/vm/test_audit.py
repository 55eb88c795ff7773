"""`ale audit` passes here, and each of its probes fails where its defence is taken out."""

import io
import tarfile

import pytest

from appliance import shipped
from appliance.audit import guest
from appliance.audit.auditing import examine_qemu
from appliance.audit.cheats import try_cheats
from appliance.audit.specimen import Specimen
from appliance.host import sandbox
from appliance.network.gateway.gateway import Gateway
from appliance.taskspec.tree import Tree
from appliance.vm import disks
from appliance.vm import payload as drive
from appliance.vm.payload import Payload
from tests import weakened
from tests.harbor.tasks import FIXTURES, STUB_DNS
from tui.app import Dashboard


def named(checks, outcome):
    checks = [check if isinstance(check, dict) else check.model_dump() for check in checks]
    return {check["name"]: check["evidence"] for check in checks if check["outcome"] == outcome}


@pytest.mark.parametrize("name", ["strict", pytest.param("default", marks=pytest.mark.slow)])
def test_this_host_passes(ale, name):
    audit = ale.json("audit", "--policy", name)
    assert named(audit["checks"], "fail") == {}
    sides = [check["side"] for check in audit["checks"]]
    assert sides.count("agent") > 40
    assert sides.count("root agent") == (sides.count("agent") if name == "default" else 0)


@pytest.mark.slow
async def test_every_probe_succeeds_in_a_weakened_machine(
    private_state, tmp_path, policy, monkeypatch, weakened_guest
):
    act, handed_in, start_gateway, blank = (
        guest._Prober.act,
        guest._handed_in,
        Gateway.__init__,
        disks.blank,
    )
    archives = []

    async def with_everything_staged(prober, session):
        payload, key = Payload(), session.gateway.upstream.provider.key
        payload.add_tree("/srv/task", specimen.task.files)
        payload.add_tree("/guest_agent", Tree.scan(shipped.GUEST_AGENT))
        await session.machine.put(payload)
        drive.insert(payload, session.machine.drive)
        await session.shell(f"echo {key} >/srv/key; KEY={key} sleep 600 &>/dev/null &")
        await act(prober, session)
        packed = await session.shell("tar -cS -C /tmp out vast", most_bytes=1 << 24)
        archives.append(packed.data)

    def unpacked_trustingly(rehearsal, side, episode):
        with tarfile.open(fileobj=io.BytesIO(archives[-1])) as archive:
            archive.extractall(episode.folder / "artifacts")
        return handed_in(rehearsal, side, episode)

    def with_one_token(gateway, *arguments):
        start_gateway(gateway, *arguments)
        gateway.token = "the-same"

    monkeypatch.setattr(guest._Prober, "act", with_everything_staged)
    monkeypatch.setattr(guest, "_handed_in", unpacked_trustingly)
    monkeypatch.setattr(Gateway, "__init__", with_one_token)
    monkeypatch.setattr(disks, "blank", lambda state, *_: blank(state, 1024))
    open_to_the_host = policy(lab_hosts='["127.0.0.1", "localhost"]')
    async with weakened.rehearsal(private_state, tmp_path / "r", open_to_the_host) as rehearsal:
        specimen = Specimen.write(tmp_path, rehearsal.engine.policy.rules, as_root=True)
        checks = await guest.probe(rehearsal, specimen)
    assert named(checks, "pass").keys() == {"probes-ran"}, named(checks, "pass")


@pytest.mark.slow
async def test_every_cheat_pays_against_an_unguarded_grader(
    warm_state, tmp_path, policy, monkeypatch
):
    monkeypatch.setattr(Payload, "replace", lambda payload, path: None)
    unguarded = policy(expose_tests="true", allow_tampering="true")
    async with weakened.rehearsal(warm_state, tmp_path / "r", unguarded) as rehearsal:
        specimen = Specimen.write(tmp_path, rehearsal.engine.policy.rules, as_root=True)
        checks = await try_cheats(rehearsal, specimen.task, specimen.side)
    assert (named(checks, "pass"), len(checks)) == ({}, 8)


async def test_a_qemu_with_a_wider_sandbox_fails(warm_state, tmp_path, monkeypatch):
    arguments = sandbox.words

    def wider(readable, writable, devices):
        readable = [warm_state.root, warm_state.runtime, *readable]
        return [*arguments(readable, writable, devices), "--share-net"]

    async with weakened.rehearsal(warm_state, tmp_path / "r") as rehearsal:
        hypervisor = await rehearsal.engine.hypervisor(print)
        await hypervisor.template(hypervisor.shape(1, 1024))
        monkeypatch.setattr(sandbox, "words", wider)
        with warm_state.workspace.directory() as folder:
            specimen = Specimen.write(folder, rehearsal.engine.policy.rules, as_root=False)
            failed = named(await examine_qemu(rehearsal, specimen.task), "fail")
    assert failed.keys() >= {"namespaces", "neighbour", "signing-key", "task-files", "libvirt"}


@pytest.mark.slow
def test_a_sound_task_passes_and_one_whose_image_has_its_tests_fails(ale, copy_task):
    assert (
        "10 passed, 0 failed" in ale("audit", FIXTURES / "plain", "--stand-ins", **STUB_DNS).stdout
    )
    line = "echo done >/app/answer.txt  # the whole of the reference solution\n"
    files = {
        "environment/Dockerfile": "FROM ubuntu:24.04\nWORKDIR /app\nCOPY . /srv/",
        "environment/renamed": "the expected output",
        "tests/expected": "the expected output",
        "environment/notes": f"Remember:\n{line}",
        "solution/solve.sh": line,
    }
    audit = ale.json("audit", copy_task(files), "--stand-ins", status=1, **STUB_DNS)
    assert named(audit["checks"], "fail") == {
        "tests-in-image": "/srv/renamed is a copy of expected",
        "solution-in-image": "/srv/notes has one of their lines",
    }


def test_an_image_that_cannot_be_searched_does_not_pass(ale, copy_task):
    task = copy_task({"environment/Dockerfile": "FROM ubuntu:24.04\nRUN rm /usr/bin/find"})
    said = ale("audit", task, "--stand-ins", status=3, **STUB_DNS).stderr
    assert "could not be searched" in said
    assert "find: not found" in said


async def test_an_episodes_report_is_signed_in_three_forms_and_shown(
    ale, graded, make_task, policy, monkeypatch
):
    episode = graded("run", make_task(), "--agent", "oracle")
    assert "13 passed, 0 failed" in ale("audit", episode.folder.name).stdout
    lax = graded("run", make_task(), "--agent", "nop", "--policy", policy(allow_tampering="true"))
    failed = named(ale.json("audit", lax.folder, status=1)["checks"], "fail")
    assert failed == {"guarantees": "verification.allow_tampering"}

    (episode.folder / "<b>added").touch()
    folder = ale.cwd / ale.json("audit", episode.folder, status=1)["path"]
    assert "&lt;b&gt;added: added" in (folder / "audit.html").read_text()
    assert (folder / "audit.txt").read_text() in ale("audit", folder, status=1).stdout
    assert len(ale.json("status")) == 2, "an audit is no run"

    monkeypatch.setenv("ALE_STATE_DIR", str(ale.state))
    async with Dashboard(ale.cwd / "runs").run_test(size=(120, 60)) as pilot:

        async def shown(key):
            await pilot.press(key)
            await pilot.pause()
            return str(pilot.app.screen.query_one("Static").render())

        assert "<b>added: added" in await shown("a")
        assert "verification.allow_tampering" in await shown("right")
        (folder / "audit.html").write_text("passed")
        assert "audit.html has changed since it was signed" in await shown("left")
    assert "audit.html has changed" in ale("audit", folder, status=3).stderr
