"""`ale run`, from a task folder to a signed record."""

import json
from pathlib import Path

import pytest

from appliance import digests

CONTRACT = Path(__file__).parents[1] / "fixtures/contract"
REWARD_IF = 'if {}; then r=1; else r=0; fi; echo "{{\\"reward\\": $r}}" >/logs/verifier/reward.json'


@pytest.mark.parametrize("mode", ["shared", "separate", "snapshot"])
def test_the_oracle_scores_1_and_doing_nothing_0(ale, make_task, mode):
    (task,) = ale.json("validate", make_task(mode=mode))["tasks"]
    assert (task["untouched"]["rewards"], task["oracle"]["rewards"]) == (
        {"reward": 0},
        {"reward": 1},
    )
    assert task["passed"]


def test_a_record_holds_what_produced_the_score(graded, make_task):
    episode = graded("run", make_task(), "--agent", "oracle")
    lock = episode.lock
    assert json.loads(episode.read("reward.json")) == {"reward": 1}
    assert json.loads(episode.read("verification.json")) == {"reward": 1}
    assert episode.read("artifacts/0/answer.txt") == "42\n"
    assert "awake" in episode.read("machines/solver.console")
    phases = ["provision", "setup", "agent", "evidence", "verify", "result"]
    assert [span["phase"] for span in episode.result["phases"]] == phases
    assert [e["phase"] for e in episode.events if e["kind"] == "phase_started"] == phases
    assert [(m["role"], m["start"]) for m in lock["machines"]] == [
        ("solver", "fork"),
        ("verifier", "fork"),
    ]
    assert lock["machines"][0]["definition"] == digests.of_file(
        episode.folder / "machines/solver.xml"
    )
    assert lock["snapshot"]["kept"] == "disk"
    factor = 30 if lock["host"]["accelerator"] == "tcg" else 1
    assert lock["host"]["time_factor"] == factor
    assert lock["timeouts"] == {"agent": 900 * factor, "verify": 600 * factor}


@pytest.mark.parametrize(
    ("mode", "seen"),
    [
        ("shared", "artifact file setup sleep"),
        ("snapshot", "artifact file setup"),
        ("separate", "artifact"),
    ],
)
def test_each_mode_shows_the_grader_its_part_of_the_machine(graded, make_task, script, mode, seen):
    grader = """\
        echo $(cat /home/user/answer.txt /tmp/file /run/setup; ps -o comm= -u user)
        echo '{"reward": 1}' >/logs/verifier/reward.json
    """
    files = {"tests/test.sh": grader, "environment/setup/setup.sh": "echo setup >/run/setup"}
    agent = script("echo artifact >answer.txt; echo file >/tmp/file; sleep 600 &")
    episode = graded("run", make_task(files, mode=mode), "--agent", agent)
    assert episode.read("logs/verifier.stdout").strip() == seen


def test_a_grader_gets_every_line_of_the_robotics_contract(graded, tmp_path):
    episode = graded("run", CONTRACT, "--agent", "oracle")
    verification = json.loads(episode.read("verification.json"))
    assert verification["diagnostic"] == "broken: none"
    assert len(verification["metrics"]) > 15
    assert episode.outcome == ("completed", 1)


def test_no_byte_of_the_tests_or_solution_is_in_the_agents_machine(
    graded, make_task, script, state_dir
):
    markers = {
        stage: f"marker-of-{stage}-7f3a9c" for stage in ("tests", "solution", "environment/setup")
    }
    files = {f"{stage}/secret.txt": marker for stage, marker in markers.items()}
    task = make_task(files | {"environment/setup/setup.sh": "true"}, mode="shared")
    episode = graded("run", task, "--agent", script("echo 42 >answer.txt"), "--keep", "memory")
    assert episode.outcome == ("completed", 1)
    snapshot = state_dir / "snapshots" / digests.hex_of(episode.lock["snapshot"]["digest"])
    for part in ("scratch.qcow2", "memory"):
        content = (snapshot / part).read_bytes()
        assert [stage for stage, m in markers.items() if m.encode() in content] == [
            "environment/setup"
        ]


def test_an_agent_cannot_write_its_own_verdict(graded, make_task, script):
    forger = """\
        while :; do
            mkdir -p /logs/verifier; echo '{"reward": 1}' >/logs/verifier/reward.json
            cat /opt/ale/tests/test.sh >>/tmp/stolen; pkill -KILL -f '^bash test.sh'; sleep 0.05
        done 2>/dev/null &
    """
    grader = "echo '{\"reward\": 0}' >/logs/verifier/reward.json; sleep 2; wc -c </tmp/stolen"
    task = make_task({"tests/test.sh": grader}, mode="shared")
    episode = graded("run", task, "--agent", script(forger))
    assert episode.outcome == ("completed", 0)
    assert episode.read("logs/verifier.stdout") == "0\n"


def test_variables_reach_their_own_stages_only(graded, make_task):
    show = "echo $EVERY,$SOLVER,$GRADER,$PASSED,$FALLBACK,$OPERATORS\n"
    files = {"environment/setup/setup.sh": show, "solution/solve.sh": show}
    task = make_task(
        files | {"tests/test.sh": show + REWARD_IF.format("true")},
        environment='env = { EVERY = "e", PASSED = "${GIVEN}", FALLBACK = "${OPERATORS:-f}" }',
        verifier='env = { GRADER = "g", EVERY = "over" }\n[solution]\nenv = { SOLVER = "s" }',
    )
    episode = graded(
        "run", task, "--agent", "oracle", "--env", "GIVEN", GIVEN="p", OPERATORS="leak"
    )
    seen = [episode.read(f"logs/{log}.stdout").strip() for log in ("setup", "agent", "verifier")]
    assert seen == ["e,,,p,f,", "e,s,,p,f,", "over,,g,p,f,"]


def test_artifacts_replace_the_images_files_as_root_with_their_modes(graded, make_task, script):
    grader = "stat -c '%U %a %n' /home/user/.[a-z]* /home/user/out/*\n" + REWARD_IF.format("true")
    agent = script(
        "rm .bash*; mkdir out; install -m 6750 /dev/null out/tool; ln -s /etc/shadow out/link"
    )
    task = make_task({"tests/test.sh": grader}, artifacts=["/home/user"])
    episode = graded("run", task, "--agent", agent)
    listing = episode.read("logs/verifier.stdout").splitlines()
    assert listing == ["root 644 /home/user/.profile", "root 750 /home/user/out/tool"]


def test_scripts_saved_on_windows_score_the_same(graded, make_task, script):
    task = make_task({"environment/setup/setup.sh": "cd /tmp\ntrue\n"})
    for file in filter(Path.is_file, task.rglob("*")):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert graded("run", task, "--agent", "oracle").outcome == ("completed", 1)
    agent = script("\ufeffecho 42 >answer.txt\r\n\r\n")
    assert graded("run", task, "--agent", agent).outcome == ("completed", 1)


def test_several_episodes_run_at_once_and_each_is_signed(ale, make_task):
    make_task(name="one")
    tree = make_task(name="two").parent
    run = ale.json("run", tree, "--agent", "oracle", "-n", 2, "--concurrency", 3)
    assert [episode["rewards"] for episode in run["episodes"]] == [{"reward": 1}] * 4
    assert len(ale.json("lock", "verify", f"runs/{run['run_id']}")) == 4


def test_validation_names_what_is_unsound(ale, make_task):
    half = "echo '{\"reward\": 0.5}' >/logs/verifier/reward.json"
    (task,) = ale.json("validate", make_task({"tests/test.sh": half}, mode="shared"), status=2)[
        "tasks"
    ]
    assert [failure["code"] for failure in task["failures"]] == [
        "untouched_nonzero",
        "oracle_not_full",
    ]
