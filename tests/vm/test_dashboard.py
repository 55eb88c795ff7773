"""The dashboard, driven by Textual's pilot, on real runs."""

import asyncio
from pathlib import Path

import pytest

from appliance.host.state import VARIABLE
from tests.humanoid.staging import TASKS
from tests.models.wire import Say
from tests.synthetic import Records
from tui.app import Dashboard
from tui.dialogs import Confirm
from tui.panes.picture import Picture

PAINTED = Path(__file__).parents[1] / "fixtures/painted"
HOSTILE = r"printf '\033]0;title\007\033[31m[bold red]markup[/] [@click=app.quit]x[/]\n'"


@pytest.fixture
def dashboard(ale, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(ale.state))
    monkeypatch.chdir(ale.cwd)
    return lambda **options: Dashboard(ale.cwd / "runs", **options)


def shown(app):
    """What the terminal would show."""
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def until(pilot, wanted):
    holds = wanted if callable(wanted) else lambda: wanted in shown(pilot.app)
    for _ in range(600):
        await pilot.pause()
        if holds():
            return
        await asyncio.sleep(0.1)
    pytest.fail(f"{wanted} never came:\n{shown(pilot.app)}")


async def press(pilot, keys, wanted):
    await pilot.press(*keys.split())
    await until(pilot, wanted)


async def test_an_operator_watches_steers_and_reads_a_run(dashboard, detached, make_task, model):
    commands = [f"{HOSTILE}; curl --silent http://example.org/", "echo so-$((1+1)); sleep 600"]
    commands += ["echo 42 >answer.txt"]
    model.script += [
        Say(tool="shell", arguments={"command": each}, thought="Let me see.") for each in commands
    ]
    run = detached(
        make_task(),
        "--agent",
        "builtin",
        *model.options,
        "--allow-emulation",
        "-n",
        2,
        "--concurrency",
        1,
        **model.variables,
    )

    async with dashboard(stalled_after=3).run_test(size=(80, 24)) as pilot:
        await until(pilot, "running")
        await press(pilot, "h", "held")
        await press(pilot, "enter", "stalled")
        assert "queued" in shown(pilot.app)
        await press(pilot, "enter", r"\x1b[31m[bold red]markup[/]")
        assert "\x1b" not in shown(pilot.app)
        await until(pilot, "so-2")
        await press(pilot, "2", "Let me see.")
        await press(pilot, "4", "example.org:80")
        await press(pilot, "p", "paused")
        await press(pilot, "c", lambda: isinstance(pilot.app.screen, Confirm))
        await press(pilot, "n p", "▶ agent  ")
        await press(pilot, "c y", "cancelled")
        await press(pilot, "7", "pause by")
        await press(pilot, "r escape", lambda: run.live.queued == 2)

    assert run.live.is_held, "leaving stops nothing"
    async with dashboard().run_test(size=(120, 40)) as pilot:
        await until(pilot, "held")
        await press(pilot, "h", "done")
        await press(pilot, "3", "50.0%")
        await press(pilot, "2 f f f f", "episodes / passed · 1")
        await press(pilot, "enter 5", "answer.txt")
        await press(pilot, "6", "reward       1.00")
        await press(pilot, "7", "✓ Signed by the trusted key")
        await press(pilot, "g y", lambda: list(run.folder.glob("*-regrade-*/lock.dsse.json")))
        await press(pilot, "escape escape escape e", "Public key")
        await press(pilot, "enter", "give the leaderboard's key")


async def test_the_screen_is_shown_live_and_its_past_can_be_stepped_through(
    dashboard, detached, script
):
    detached(PAINTED, "--agent", script("paint 0000ff; sleep 6; paint ff0000; sleep 600"))
    async with dashboard().run_test(size=(100, 36)) as pilot:

        def is_painted(colour):
            strips = pilot.app.screen._compositor.render_strips()
            drawn = [s.style.color.triplet for strip in strips for s in strip if "▀" in s.text]
            return drawn.count(colour) > 200 and drawn.count((255, 255, 255)) > 20

        await press(pilot, "2", "▶ agent")
        await press(pilot, "enter", lambda: is_painted((255, 0, 0)))
        assert pilot.app.screen.pane.query_one(Picture).image.size == (640, 400)
        await until(pilot, "● live")
        await asyncio.sleep(4)
        await press(pilot, "left", lambda: is_painted((0, 0, 255)))
        await press(pilot, "v", "$ bash /run/ale-agent/agent.sh")


@pytest.mark.slow
async def test_a_robots_cameras_are_shown_live(dashboard, detached, script, scenes):
    detached(TASKS / "room_limited", "--agent", script("sleep 600")).episode_in("agent")
    async with dashboard().run_test(size=(100, 36)) as pilot:
        await press(pilot, "2", "▶ agent")
        await press(pilot, "enter", "● live")
        await until(pilot, lambda: pilot.app.screen.pane.query_one(Picture).image)
        cameras = pilot.app.screen.pane.query_one(Picture).image
        assert cameras.size == (768, 256)
        assert all(cameras.crop((x, 0, x + 256, 256)).entropy() > 2 for x in (0, 256, 512))


async def test_a_run_starts_from_the_form_which_says_what_is_wrong(dashboard, make_task):
    task = make_task()
    async with dashboard().run_test(size=(80, 24)) as pilot:
        await until(pilot, "Press n to start a run")
        await press(pilot, "n", "New run")
        pilot.app.screen.query_one("#targets").value = str(task)
        await press(pilot, "enter", "there is no agent")
        await press(pilot, "down o r a c l e enter", "✓ completed")


async def test_lists_can_be_searched_and_sorted_and_a_forged_record_is_shown_as_one(dashboard, ale):
    records = Records(ale.cwd / "runs", ale.state)
    for number in range(40):
        records.add(f"lab/task-{number:02}", number / 100)
    (records.add("lab/forged") / "logs/agent.stdout").write_text("changed")
    async with dashboard(light=True).run_test(size=(80, 24)) as pilot:
        await press(pilot, "2", "episodes · 41")
        await press(pilot, "s S", lambda: pilot.app.subject.episode.task == "lab/task-39")
        await press(pilot, "end", "forged")
        await press(pilot, "slash k minus 1", "episodes · 10")
        await press(pilot, "x", "Nothing matches")
        await press(pilot, "escape slash F o r enter enter 7", "logs/agent.stdout: changed")
        await press(pilot, "question_mark", "leave; the runs go on")
        await press(pilot, "escape ctrl+p d a r k", "Switch the theme")
        await press(pilot, "enter", lambda: pilot.app.current_theme.dark)
