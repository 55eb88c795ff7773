"""The desktop, worked through the hypervisor by a model, a program, a script and a viewer."""

import csv
import json
import os
import random
import shlex
import stat
import string

import pytest
from PIL import Image

from appliance import shipped
from tests.models.wire import Say
from tests.viewer import Viewer
from tests.vm.conftest import Recorded, wait_until
from tests.vm.test_programs import PROGRAMS

TERMINAL = [15, 978]
AWAIT_TERMINAL = "until xprop -name 'user@ale: ~' &>/dev/null; do sleep 0.5; done"
EVENTS = "xev -geometry 640x400+0+0 -event mouse -event keyboard"


def use(tool, **arguments):
    return Say(tool=tool, arguments=arguments)


def text_of_all_kinds(lines):
    chance, letters = random.Random(7), string.printable[:95] + "éßÄ€世界Ж😀" * 2
    return "".join("".join(chance.choices(letters, k=60)) + "\n" for _ in range(lines))


@pytest.fixture
def desktop_task(make_task):
    return lambda dockerfile="FROM ale-desktop": make_task(
        {"environment/Dockerfile": dockerfile}, agent="timeout_sec = 150"
    )


def test_a_model_types_exactly_under_load_and_its_screenshots_are_kept(
    ale, with_model, model, desktop_task
):
    text = text_of_all_kinds(6)
    model.script += [
        use("click", coordinate=TERMINAL),
        use("shell", command=f"{AWAIT_TERMINAL}; for _ in 1 2 3 4; do yes &>/dev/null & done"),
        use("key", keys=["CapsLock"]),
        use("type", text=f"cat >typed\n{text}"),
        use("key", keys=["Control", "D"]),
        use("type", text="pkill yes; echo 42 >answer.txt\n"),
        use("shell", command="until [ -s answer.txt ]; do sleep 0.3; done; cat typed"),
        use("key", keys=["hyper"]),
        use("click", coordinate=[1001, 0]),
        use("screenshot"),
    ]
    episode = with_model(desktop_task(), "computer-use")
    assert episode.outcome == ("completed", 1)
    *_, typed, no_key, off_screen, _ = episode.observations
    assert typed == text
    assert ("there is no key" in no_key, "coordinate.0" in off_screen) == (True, True)
    (picture,) = (episode.folder / "blobs").rglob("*.*")
    assert picture.name in episode.read("trajectory.json")
    assert Image.open(picture).size == (1280, 800)
    assert "iVBORw0KGgo" in model.calls[-1].text
    assert episode.lock["machines"][0]["start"] == "fork"
    ale("report", episode.folder.parent, "--html", "report.html")
    assert (ale.cwd / "report.html").read_text().count("data:image/png") > 1


def test_every_action_arrives_and_a_viewer_is_view_only_by_default(
    ale, detached, desktop_task, script
):
    calls = """
        mouse_move coordinate=[100,100] , click , click button=right ,
        click button=middle clicks=2 ,
        drag start_coordinate=[100,200] coordinate=[300,400] , mouse_down , mouse_up ,
        scroll direction=down amount=2 , scroll direction=left amount=1 , key_down keys=ctrl ,
        key keys=F5 , key_up keys=ctrl , hold_key keys=ArrowUp duration=0.1 , key keys=+ ,
        wait duration=0.1 , screenshot save_path=shots/one.png , cursor_position"""
    agent = script(f"""
        stdbuf -oL {EVENTS} >events &
        until grep -qs window events; do sleep 0.2; done; sleep 2
        set -f; cua {" ".join(calls.split())} | tail -n 1
        head -c 4 shots/one.png | tail -c 3; echo
        echo started; until grep -q 'keysym 0x7a' events; do sleep 0.3; done
        grep -A2 -E '^(Key|Button)' events | tr -d '\\n' |
            grep -oP '(Key|Button)(Press|Release)|root:\\S+\\)|keysym \\w+, \\K\\w+|button \\d'
    """)
    run = detached(desktop_task(), "--agent", agent)
    episode = Recorded(run.folder / run.episode_in("agent").id)
    wait_until(lambda: "started" in episode.read("logs/agent.stdout"))
    for name, options, key in (("view", [], "q"), ("control", ["--control"], "z")):
        offer = ale.start(
            "vnc", episode.folder, "--socket", socket := f"/tmp/ale-{os.getpid()}-{name}", *options
        )
        assert socket in offer.stdout.readline()
        assert stat.S_IMODE(os.stat(socket).st_mode) == 0o600  # noqa: PTH116
        with Viewer(socket) as viewer:
            assert len(viewer.picture().getcolors(1 << 16)) > 10
            viewer.type(key)
    assert "has ended" in offer.communicate()[0]

    position, magic, _, *words = episode.read("logs/agent.stdout").splitlines()
    assert (position, magic) == ("[300, 400]", "PNG")
    events = list(zip(words[::3], words[1::3], words[2::3], strict=True))
    pressed = [what for kind, _, what in events if kind.endswith("Press")]
    assert pressed == [
        *("button 1", "button 3", "button 2", "button 2", "button 1", "button 1", "button 5"),
        *("button 5", "Shift_L", "button 4", "Control_L", "F5", "Up", "Shift_L", "plus", "z"),
    ]
    dragged = [where for _, where, what in events if what == "button 1"][2:4]
    assert dragged == ["root:(128,160)", "root:(383,319)"]
    assert [each["action"] for each in episode.lock["interventions"]] == ["control"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_program_is_given_the_desktop(with_model, model, make_task, name):
    model.model, dialect, call, run = PROGRAMS[name]
    model.script += [
        *call("cua_desktop" if name == "codex-cli" else "cua-desktop", "screenshot"),
        run("echo 42 >answer.txt"),
    ]
    task = make_task({"environment/Dockerfile": "FROM ale-desktop"})
    manifest = task / "task.toml"
    manifest.write_text(manifest.read_text().replace("1024", "4096"))
    assert with_model(task, name, "--dialect", dialect).outcome == ("completed", 1)
    assert "1280x800 pixels" in model.calls[-1].text


@pytest.mark.slow
def test_the_resolution_is_a_label(graded, desktop_task):
    task = desktop_task("FROM ale-desktop\nLABEL ale.display=1600x900")
    last = max((graded("run", task, "--agent", "nop").folder / "screens").iterdir())
    assert (picture := Image.open(last)).size == (1600, 900)
    assert picture.getpixel((1590, 10)) == (0x2F, 0x48, 0x58)


@pytest.mark.slow
@pytest.mark.parametrize("image", ["ale-base", "ale-desktop"])
def test_a_built_image_keeps_the_contract(ale, image):
    found = ale.json("doctor", "--image", image)
    assert {each["state"] for each in found} == {"ok"}
    assert ("keyboard" in [each["check"] for each in found]) == (image == "ale-desktop")


@pytest.mark.slow
def test_text_in_any_script_keeps_its_order_in_freecad(graded, script):
    name = "Größe 世界 € b-😀x"
    agent = script(f"""
        cua key keys=alt+f , wait duration=3 , key keys=a , wait duration=20 , key keys=ctrl+a
        for _ in 1 2 3; do yes &>/dev/null & done
        cua type text={shlex.quote(name + chr(10))}; pkill yes
        for _ in {{1..60}}; do [ "$(ls *.FCStd | wc -l)" = 2 ] || sleep 1; done; ls *.FCStd
    """)
    episode = graded("run", shipped.TASKS / "desktop/bracket_revision", "--agent", agent)
    assert f"{name}.FCStd" in episode.read("logs/agent.stdout").splitlines()


PARTLY = {
    "income_statement": (
        # The right figure for the depreciation, and for the wages a number that cannot follow.
        "before=$(stat -c %Y accounts.ods); cua click coordinate=[205,367] "
        ", wait duration=1 , type text=$'WAGES\\n\\n\\n7200\\n' , key keys=ctrl+s;"
        'while [ "$(stat -c %Y accounts.ods)" = $before ]; do sleep 1; done; sleep 3',
        {"wages": 0.5, "depreciation": 1},
    ),
    "bracket_revision": (
        """freecadcmd -c "d = App.openDocument('bracket.FCStd')
d.BaseOutline.setDatum('across', App.Units.Quantity('96.05 mm'))
d.UprightOutline.setDatum('up', App.Units.Quantity('58.2 mm'))
d.recompute(); d.Bracket.Shape.exportStep('bracket_b.step')" """,
        {"length": 1},
    ),
    "gauge_round": (
        "cat /opt/ale/gauges.json /var/lib/panel/*;"
        "for v in $(seq 0 0.2 16); do echo PI-101,$v; done >round.csv",
        {},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PARTLY)
def test_a_desktop_task_credits_only_the_milestones_that_are_reached(graded, script, name):
    text, earned = PARTLY[name]
    ledger = csv.DictReader(
        (shipped.TASKS / "desktop/income_statement/environment/ledger.csv").read_text().splitlines()
    )
    wages = sum(
        float(e["Amount"])
        for e in ledger
        if (e["Debit"], e["Status"], e["Date"][:4]) == ("6000", "posted", "2026")
    )
    episode = graded(
        "run",
        shipped.TASKS / "desktop" / name,
        "--agent",
        script(text.replace("WAGES", f"{wages + 0.4:.2f}")),
    )
    assert {key: value for key, value in episode.result["metrics"].items() if value} == earned
    assert json.loads(episode.read("reward.json"))["reward"] < 0.2
