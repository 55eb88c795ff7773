import csv
import io
import os
import re
import shutil
import subprocess

import pytest
from PIL import Image

from appliance.reports import estimates
from tests.synthetic import DIGEST, identity

HOSTILE = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">\x1b[2J"


def png():
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def test_intervals_and_pass_at_k_match_the_textbook():
    assert estimates.macro_mean([[0.2], [0.4, 0.6], [0.8]], 2) == pytest.approx(
        (0.5, 0, 1.2453), abs=1e-3
    )
    assert estimates.macro_mean([[n / 10 for n in range(11)]], 1).high == pytest.approx(
        0.7228, abs=1e-3
    )
    assert estimates.macro_mean([[1]], 1) == (1, None, None)
    assert estimates.pass_rate([[1] * 8 + [0.99] * 2]) == pytest.approx(
        (0.8, 0.4902, 0.9433), abs=1e-4
    )
    assert estimates.pass_at([[1, 0, 0, 0], [0, 0, 0], []]) == pytest.approx(
        {1: 1 / 12, 2: 1 / 6, 3: 1 / 4}
    )


def test_tasks_weigh_the_same_and_one_not_run_counts_zero(ale, records):
    arm = identity("lab/arm", platform="arm", stage="control").model_copy(update={"metric": "m"})
    for reward, ratio in ((1, 9), (0.5, 0.5), (0, 0), (0.5, 0.5)):
        records.add(arm, reward, metrics={"ratio": ratio}, status="timeout")
    records.add(identity("lab/uav", platform="uav"), 1, cost=3)
    records.add("lab/uav", None, status="env_error")
    records.add(arm, 1, model="model-2", metrics={"ratio": 1}, cost=None, flags=["grader_failed"])

    report = ale.json("report")
    first, second = report["rows"]
    assert [first[name]["value"] for name in ("score", "pass_rate", "ratio")] == [
        0.75,
        0.625,
        0.8125,
    ]
    assert (first["scored"], first["unscored"], first["cost_usd"], first["agent_sec"]) == (
        5,
        {"env_error": 1},
        1,
        60,
    )
    assert first["by"]["stage"]["control"]["score"]["value"] == 0.5
    assert (second["score"]["value"], second["cost_usd"], second["flagged"]) == (0.5, None, 1)
    assert "1 task of 2 with no score, counted as 0" in second["notes"]
    table = ale("report", "--by", "Platform").stdout
    assert all(
        text in table
        for text in ("75.0%", "unknown", "unscored  run/lab.uav", "grader_failed", "PLATFORM")
    )


def test_passes_go_by_mode_and_a_fixture_is_no_part_of_them(ale, records):
    def add(name, value, **labels):
        task = identity(f"lab/{name}", **labels).model_copy(update={"metric": "return"})
        records.add(task, int(value >= 700), metrics={"return": value, "bar": 700})

    for value in (70, 350, -5):
        add("stair", value, mode="limited")
    add("hurdle", 701, mode="unlimited")
    add("sit", 900, mode="limited", fixture="true")

    (row,) = ale.json("report")["rows"]
    passed = {mode: (s["tasks_passed"], s["tasks"]) for mode, s in row["by"]["mode"].items()}
    assert passed == {"limited": (0, 1), "unlimited": (1, 1)}
    assert (row["score"]["value"], row["notes"]) == (0.5, [])
    table = ale("report", "--html", "page.html").stdout
    assert re.search(r"(?s)MODE.*PASSED.*lab/stair .* 350\.0 +700 +50%", table)
    assert "<td>350.0</td>" in (ale.cwd / "page.html").read_text()


def test_unlike_episodes_are_kept_apart_or_said_to_be_mixed(ale, records):
    records.add(reward=1)
    records.add(reward=0, accelerator="tcg")
    records.add(identity("lab/a", version="2"), 0.5, stand_ins=["ubuntu"])
    rows = ale.json("report")["rows"]
    assert [(row["conditions"], row["score"]["value"]) for row in rows] == [
        ("", 1),
        ("stand-in", 0.5),
        ("emulated", 0),
    ]
    assert all("mixes different versions of lab/a" in str(row["notes"]) for row in rows)


def test_a_slot_counts_once_however_often_it_was_tried_regraded_or_copied(ale, records):
    records.add(reward=None, status="env_error", slot="s")
    first = records.add(reward=0, slot="s", cost=2)
    regrade = {"episode_id": first.name, "lock_digest": DIGEST, "grader": identity("lab/a")}
    records.add(reward=1, slot="s", cost=0, regrade=regrade)
    records.add(reward=None, status="task_error", slot="s", regrade=regrade)
    shutil.copytree(first.parent, first.parent.with_name("copy"))
    report = ale.json("report")
    (row,) = report["rows"]
    assert (row["scored"], row["score"]["value"], row["cost_usd"], report["superseded"]) == (
        1,
        1,
        2,
        3,
    )


def test_a_record_that_does_not_verify_is_named_and_not_counted(ale, records):
    records.add(reward=0)
    forged = records.add(reward=0) / "result.json"
    forged.write_text(forged.read_text().replace('"reward": 0.0', '"reward": 1.0'))
    report = ale.json("report", status=1)
    assert ([row["scored"] for row in report["rows"]], report["rejected"][0]["problem"]) == (
        [1],
        "result.json: changed",
    )


def test_a_set_fixes_the_tasks_and_their_versions(ale, records, make_set):
    reach, *_ = make_set()
    records.add(reach, 1)
    records.add(identity(reach.name, version="old"), 0)
    report = ale.json("report", "--task-set", "set.toml")
    (row,) = report["rows"]
    assert (row["task_set"], row["score"]["value"], report["outside_the_set"]) == (
        "arms 1.0",
        0.5,
        1,
    )


def test_hostile_text_stays_text_and_a_private_set_stays_out_of_the_page(ale, records, make_set):
    reach, _, private = make_set("--private")
    records.add(
        identity("lab/a", domain="=cmd()"),
        model=HOSTILE,
        said=HOSTILE,
        files={"screens/1.png": png()},
    )
    secret = {"said": "TOP SECRET", "flags": ["grader_failed"], "files": {"screens/1.png": png()}}
    records.add(reach, 0, status="timeout", task_set=private, **secret)
    records.add(reach, 0, run="outside-the-set", **secret)
    assert "\x1b" not in ale("report", "--html", "r.html", "--csv", "r.csv").stdout
    page = (ale.cwd / "r.html").read_text()
    assert ("&lt;script&gt;" in page, "<script" in page, "TOP SECRET" in page) == (
        True,
        False,
        False,
    )
    assert [source[:15] for source in re.findall(r'<[^<>]*(?:src|href)="([^"]*)', page)] == [
        "data:image/png;"
    ]
    with (ale.cwd / "r.csv").open(newline="") as file:
        assert {line["name"] for line in csv.DictReader(file) if line["by"] == "domain"} == {
            "'=cmd()"
        }


@pytest.mark.slow
def test_the_page_draws_in_a_real_browser_and_runs_nothing(ale, records, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    records.add(model=HOSTILE, said=HOSTILE)
    ale("report", "--html", "r.html")
    quiet = ("background-networking", "component-update", "gpu", "quic", "sync")
    options = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    options += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,900"]

    def browse(option):
        command = [browser, *options, option, (ale.cwd / "r.html").as_uri()]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120
        ).stdout

    assert "<title>ale report</title>" in browse("--dump-dom")
    browse(f"--screenshot={tmp_path / 'page.png'}")
    colours = {
        colour: count
        for count, colour in Image.open(tmp_path / "page.png").convert("RGB").getcolors(1 << 24)
    }
    assert colours[0x12, 0xA1, 0x74] > 2000, "the bar of the pass rate is missing"
