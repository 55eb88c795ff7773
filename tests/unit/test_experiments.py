import sqlite3

import pytest

from appliance.runs.overview import Overview
from tests.synthetic import Records

EXPERIMENT = """\ufeff
tasks = "../my tâches"
episodes = 3

[limits]
max_cost_usd = 2

[[agents]]
harness = ["builtin", "Claude-Code"]
model = ["claude-sonnet-5", "claude-opus-5"]
effort = ["low", "high"]
base_url = "http://127.0.0.1:9"

[[agents]]
harness = "nop"
"""


@pytest.fixture
def experiment(ale, make_task):
    make_task(name="one")
    make_task(name="two")
    (ale.cwd / "plans").mkdir()
    (ale.cwd / "plans/all.toml").write_text(EXPERIMENT, newline="\r\n")
    return "plans/all.toml"


def test_a_dry_run_prints_every_combination_and_writes_nothing(ale, experiment):
    plan = ale("run", experiment, "--dry-run").stdout
    assert "54 episodes (2 tasks x 9 agents x 3); 54 to run" in plan
    assert "claude-code · claude-opus-5 · high" in plan
    assert not (ale.cwd / "runs").exists()


def test_flags_win_over_settings_and_settings_over_the_file(ale, experiment):
    def planned(*options):
        return ale.json("run", "--config", experiment, "--dry-run", *options)["planned"]

    assert planned("--set", "episodes=1") == 18
    assert planned("--set", "episodes=1", "-n", 2) == 36
    assert (
        planned("--agent", "builtin", "--model", "claude-opus-5", "--base-url", "http://lab") == 6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set episods=2", "did you mean episodes?"),
        ("--set episodes", "KEY=VALUE"),
        ("--set episodes.a=1", "is not a table"),
        ("--budget -1", "budget.max_cost_usd: input should be greater than 0"),
        ("-n 100000", "over the limit"),
        (
            "--agent builtin --model qwen --base-url http://lab --set limits={} --budget 9",
            "price of qwen is unknown",
        ),
    ],
)
def test_a_mistake_is_named(ale, experiment, options, message):
    assert message in ale("run", experiment, "--dry-run", *options.split(), status=3).stderr


def test_a_set_runs_only_its_own_versions_of_its_tasks(ale, make_task):
    task = make_task()
    ale("task", "set", "basics", "1", task, "--out", "set.toml")
    assert "exists" in ale("task", "set", "basics", "1", task, "--out", "set.toml", status=3).stderr
    run = ("run", "set.toml", "--agent", "nop", "--dry-run")
    assert ale.json(*run)["planned"] == 1
    (task / "tests/test.sh").write_text("true")
    assert "it has changed" in ale(*run, status=3).stderr


def test_the_ledger_is_only_an_index(tmp_path, state_dir):
    records = Records(runs := tmp_path / "runs", state_dir)

    def rewards():
        (overview := Overview(runs)).refresh()
        return sorted(row.reward for row in overview.episodes())

    first = records.add(reward=0.25)
    assert rewards() == [0.25]
    records.add(reward=0.5)
    first.rename(tmp_path / "moved")
    assert rewards() == [0.5]
    with sqlite3.connect(runs / "ledger.db") as db:
        db.executescript("UPDATE episodes SET reward = 1; PRAGMA user_version = 99")
    assert rewards() == [0.5]
    (runs / "ledger.db").unlink()
    (runs / "ledger.db").write_text("not a database " * 99)
    assert rewards() == [0.5]
