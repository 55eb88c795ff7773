"""Windows, as far as it can be tested without it: under Wine, and against real parsers."""

import subprocess
from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest

from appliance import shipped
from appliance.episode.verdict import read_verdict
from appliance.host.state import State
from appliance.imaging.image import BUNDLE_ARCHIVE, Config
from appliance.imaging.library import Library
from appliance.importing import answers, survey
from appliance.records.runlock import AgentAccount
from appliance.runs.contract import guests
from appliance.taskspec import systems
from appliance.taskspec.load import load_task
from appliance.taskspec.model import Artifact, Stage
from appliance.taskspec.systems import WINDOWS, interpreter
from appliance.taskspec.tree import Tree
from appliance.vm.guest import Command
from appliance.vm.payload import Payload
from guest_agent import wire
from tests.imported.wine import PYTHON, conda, windows_guest
from tests.rig import quietly, scratch_state

NEED_ACCESS_CONTROL = {"privileges", "secrecy"}
"""Under Wine every process can open every file, and is an administrator."""
TOKEN_KIND = """
import ctypes
kind, size = ctypes.c_ulong(), ctypes.c_ulong()
ask = ctypes.windll.advapi32.GetTokenInformation
ask(ctypes.c_void_p(-4), 18, ctypes.byref(kind), 4, ctypes.byref(size))
print(["default", "full", "limited"][kind.value - 1], end="")
"""


@pytest.fixture(autouse=True)
def powershell(monkeypatch):
    """Wine's own powershell.exe does nothing, so PowerShell 7 takes its place."""
    program = f"/Z:{conda('powershell 7.5.*', 'win-64')}/powershell/pwsh.exe"
    monkeypatch.setattr(systems, "_POWERSHELL", (program, *systems._POWERSHELL[1:]))
    monkeypatch.setitem(WINDOWS.variables, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")


async def subject_of(guest):
    return guests.Subject(guest, await guest.account("USER"))


async def test_the_service_keeps_the_contract():
    async with windows_guest() as (guest, wine):
        subject = await subject_of(guest)
        found = [await guests.diagnose(check, subject) for check in guests.CHECKS]
        assert {each.check for each in found if each.state != "ok"} == NEED_ACCESS_CONTROL, found

        kinds = [await subject.run([PYTHON, "-c", TOKEN_KIND], as_root=root) for root in (1, 0)]
        assert [said for _, said, _ in kinds] == [b"full", b"limited"]
        assert await guest.account("somebody") is None

        _, said, _ = await subject.run(
            WINDOWS.shell('"$env:GREETING ""in"" $(Split-Path -Leaf $PWD)"')
        )
        assert said.decode().strip() == 'Grüße, 世界 "in" user'
        _, said, _ = await subject.run(WINDOWS.command_line('echo "a  b"& echo c'))
        assert said.split(b"\r\n")[:2] == [b'"a  b"', b"c"]

        seed = wine.folder / "disc/user-data"
        assert seed.read_text().startswith("#ps1_sysnative\n")
        for script, status in ((f"Get-Content -Raw 'Z:{seed}'", 0), ("'if ('", 1)):
            parse = WINDOWS.shell(f"$null = [scriptblock]::Create(({script}))")
            assert (await subject.run(parse))[0] == status

        config = await survey.finish(guest, Config(), has_desktop=True)
        assert (await subject.run(list(config.desktop)))[0] == 0
        _, said, _ = await subject.run(
            ["reg", "query", r"HKCU\Software", "/s", "/v", "ProxyServer"]
        )
        assert b"127.0.0.1:742" in said


async def test_the_example_task_scores_0_untouched_and_1_when_solved(tmp_path):
    task = load_task(shipped.TASKS / "windows/stock_check")
    (step,), source = task.steps, task.environment.image
    assert step.grading.mode == "separate"

    async with windows_guest() as (guest, _):
        subject = await subject_of(guest)
        home = subject.account.home
        account = AgentAccount(user="user", uid=1000, gid=1000, home=home, workdir=home)
        env = {"ALE_HOME": WINDOWS.native(home), "ALE_VERIFY_PYTHON": PYTHON}

        async def run(stage, user="root"):
            (payload := Payload()).add_stage(account.place(stage.folder), stage)
            payload.add_tree(f"{systems.WINDOWS_PYTHON}/ale_verify", Tree.scan(shipped.ALE_VERIFY))
            await guest.put(payload)
            command = Command(interpreter(stage.entry), 60, user, account.place(stage.folder), env)
            assert (await guest.run(command, print)).code == 0

        async def reward(name):
            await run(step.grading.tests)
            await guest.fetch([Artifact("/logs/verifier")], tmp_path / name, 1 << 20)
            return read_verdict(tmp_path / name / "0/verifier").reward

        await run(Stage(source.context, source.script, f"{WINDOWS.root_only}/build"))
        assert await reward("untouched") == 0
        await run(step.solution, "user")
        assert await reward("solved") == 1
        shouted = Artifact(account.place(step.artifacts[0].source).replace("reorder.csv", "*.CSV"))
        assert len((await guest.fetch([shouted], tmp_path / "out", 1 << 20)).entries) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "program"),
    [("claude-code", "claude"), ("codex-cli", "bin/codex"), ("openclaw-cli", "bin/node")],
)
async def test_a_bundle_unpacks_to_a_program_for_64_bit_windows(name, program):
    """Wine 8 cannot start them: it lacks bcryptprimitives.dll, and V8 fails to reserve memory."""
    recipe = Library(State(scratch_state())).recipe(f"{name}-windows", quietly)
    async with recipe as bundle, windows_guest() as (guest, wine):
        with (bundle.folder / BUNDLE_ARCHIVE).open("rb") as tar:
            await guest.unpack(tar, wire.BUNDLE, [wire.BUNDLE])
        with Path(f"{wine.drive}{wire.BUNDLE}/{program}.exe").open("rb") as file:
            head = file.read(4096)
        assert head[int.from_bytes(head[60:64], "little") :].startswith(b"PE\0\0\x64\x86")


def test_the_answer_file_keeps_its_values_as_text():
    key, names = "AAAAA-BBBBB-CCCCC-DDDDD-EEEEE", {"": "urn:schemas-microsoft-com:unattend"}
    text = answers.answer_file("Windows 11 <Pro> & N", key)
    subprocess.run(["xmllint", "--noout", "-"], input=text.encode(), check=True)
    found = fromstring(text)
    choice = [each.text for each in found.find(".//MetaData", names)]
    assert choice == ["/IMAGE/NAME", "Windows 11 <Pro> & N"]
    assert found.findtext(".//ProductKey/Key", namespaces=names) == key
    assert "/IMAGE/INDEX" in answers.answer_file("6", None)


def places(element, above=""):
    """Each element's path from its component, without namespaces or XSLT's own elements."""
    space, _, tag = element.tag.rpartition("}")
    if tag == "component":
        above = element.get("name")
    elif above and "XSL" not in space:
        yield (above := f"{above}/{tag}")
    for child in element:
        yield from places(child, above)


def test_the_answer_file_has_its_settings_where_libosinfo_has_them():
    scripts = Path("/usr/share/osinfo/install-script/microsoft.com").glob("windows-unattend-*.xml")
    known = {place for script in scripts for place in places(fromstring(script.read_text()))}
    unknown = set(places(fromstring(answers.answer_file("1", None)))) - known
    assert {place.rpartition("/")[2] for place in unknown} == {
        # libosinfo has no use for these, so nothing here has checked them.
        *("InputLocale", "SystemLocale", "UILanguage", "UserLocale", "TimeZone", "Extend"),
        *("InstallFrom", "MetaData", "Key", "Value", "WillShowUI", "PreventDeviceEncryption"),
        *("HideOnlineAccountScreens", "HideWirelessSetupInOOBE"),
    }
