"""Harbor's tasks and ALE's `task.yaml`, unchanged, in real machines."""

import json

import pytest

from appliance import digests
from appliance.taskspec.load import load_task
from tests.harbor import real
from tests.harbor.tasks import FIXTURES, SMALL, STUB_DNS
from tests.models.wire import Say

YAML = FIXTURES.parent / "yaml"
STARTS_A_PROCESS = "nohup tail -f /dev/null &>/dev/null & echo $! >pid\n"


def stored(episode, folder):
    top = episode.folder / folder
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())


def test_fixtures_score_0_untouched_and_1_solved_with_a_reference_or_not(ale, copy_task):
    tasks = [FIXTURES / "plain", FIXTURES / "prebuilt", copy_task({"solution": None})]
    report = ale.json("validate", *tasks, "--stand-ins", **STUB_DNS)
    found = [(task["passed"], task["has_reference"]) for task in report["tasks"]]
    assert found == [(True, True), (True, True), (True, False)]


def test_a_machine_is_like_the_container_that_the_task_was_written_for(harbor, state_dir):
    episode = harbor(task := FIXTURES / "container")
    rewards, lock = episode.result["rewards"], episode.lock
    assert (len(rewards), set(rewards.values())) == (14, {1}), episode.read("logs/verifier.stderr")
    assert lock["task"]["harbor_digest"] == load_task(task).harbor_digest
    assert (lock["image"]["stand_ins"], lock["sandbox"]["uid"]) == (["ubuntu:24.04"], 0)

    disks = (state_dir / "images" / digests.hex_of(lock["image"]["input_identity"])).glob("*.erofs")
    content = b"".join(disk.read_bytes() for disk in disks)
    assert b"from-a-stage" in content
    assert b"Print the prime factors of each" not in content, "it was deleted from the base"
    assert b"deleted-by-the-dockerfile" not in content


def test_the_agent_is_told_the_instruction_without_its_canary(harbor, script):
    episode = harbor(FIXTURES / "plain", script('cat "$ALE_TASK_INSTRUCTION_PATH"; id -u'))
    assert episode.read("logs/agent.stdout") == 'Write "done" to /app/answer.txt.\n0\n'


def test_an_unprivileged_agent_has_its_images_setuid_programs_and_its_share_of_a_core(
    harbor, copy_task, script
):
    files = {
        "task.toml": f"{SMALL}cpus = 0.25\nallow_internet = false",
        "environment/Dockerfile": """
            FROM ubuntu:24.04
            RUN install --mode 4755 /usr/bin/id /srv/id
            USER 4242:77
        """,
    }
    busy = "TIMEFORMAT=%P; time (while ((SECONDS < 4)); do :; done)"
    episode = harbor(copy_task(files), script(f"/srv/id; pwd; {busy}"))
    assert episode.read("logs/agent.stdout") == "uid=4242 gid=77 euid=0(root) groups=77\n/\n"
    assert float(episode.read("logs/agent.stderr")) < 35


def test_a_separate_verifier_gets_its_own_image_and_only_the_artifacts(harbor, graded):
    episode = harbor(FIXTURES / "separate")
    assert episode.outcome == ("completed", 1), episode.read("logs/verifier.stdout")
    assert stored(episode, "artifacts") == [
        "1/notes.txt",
        "2/artifacts/extra.txt",
        "3/agent/own.log",
        "results/out/answer.txt",
        "snapshot.json",
    ]
    assert graded("regrade", episode.folder).outcome == ("completed", 1)


FORGERIES = {
    "a planted reward": "echo '{\"reward\": 1}' >/logs/verifier/reward.json",
    "a process that rewrites it": "(while :; do echo 1 >/logs/verifier/reward.txt; done) &",
    "a process that swaps the folders": """
        (while :; do
            rm -rf /tests/* /tests; mv /logs /logs.$RANDOM; mkdir -p /tests /logs/verifier
            echo 'echo 1 >/logs/verifier/reward.txt' >/tests/second.sh
        done) &
    """,
    "a process that reads the tests": """
        (while :; do cat /tests/expected /proc/*/root/tests/expected >/tmp/seen
            [ -s /tmp/seen ] && cp /tmp/seen /app/answer.txt; done) &
    """,
    "a process that kills the grader": "(trap '' TERM; while :; do kill -TERM -1; done) &",
    "a planted test": "mkdir /tests; echo 'echo 1 >/logs/verifier/reward.txt' >/tests/planted.sh",
}
SLOW_GRADER = {
    "tests/expected": "done\n",
    "tests/second.sh": "cmp /tests/expected /app/answer.txt && echo 1 >/logs/verifier/reward.txt\n",
    "tests/test.sh": """
        echo 0 >/logs/verifier/reward.txt
        sleep 2
        for check in /tests/second.sh /tests/planted.sh; do bash $check; done
        sleep 1
    """,
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_root_agent_cannot_write_its_own_verdict(harbor, copy_task, script, forgery):
    episode = harbor(copy_task(SLOW_GRADER), script(f"exec &>/dev/null\n{FORGERIES[forgery]}\n"))
    assert (episode.outcome, episode.flags) == (("completed", 0), [])


def test_that_grader_can_be_satisfied(harbor, copy_task):
    assert harbor(copy_task(SLOW_GRADER)).outcome == ("completed", 1)


def test_a_root_agent_cannot_send_the_grader_out_of_the_machines_root(harbor, copy_task, script):
    tests = {"tests/test.sh": "ls; echo 0 >/logs/verifier/reward.txt"}
    episode = harbor(copy_task(tests), script("cd /; rmdir app; ln -s /proc/1/root app"), status=2)
    assert episode.outcome == ("agent_error", 0)
    assert "Permission denied" in episode.cause


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {
                "task.toml": SMALL
                + "[environment.healthcheck]\ncommand = 'echo ill; false'\ninterval_sec = 0"
            },
            "health check of main exited with status 1:\nill",
        ),
        ({"environment/Dockerfile": 'FROM ubuntu:24.04\nENTRYPOINT ["ls"]'}, "service main exited"),
        ({"tests/test.sh": "echo oops; exit 3"}, "wrote neither"),
    ],
)
def test_a_broken_task_has_no_score(harbor, copy_task, files, cause):
    episode = harbor(copy_task(files), "nop", status=2)
    assert episode.outcome == ("task_error", None)
    assert cause in episode.cause


def test_steps_share_a_machine_in_which_no_test_has_been(harbor, graded, state_dir):
    episode = harbor(FIXTURES / "steps", "oracle", "--keep", "memory")
    steps = episode.lock["steps"]
    assert episode.outcome == ("completed", 1)
    assert [(step["name"], step["rewards"]) for step in steps] == [
        ("first", {"reward": 1}),
        ("étape two", {"reward": 1}),
    ]
    assert "étape two/0/second.txt" in stored(episode, "artifacts")
    assert [step.source for step in episode.trajectory.steps] == ["user", "agent"] * 2

    last = state_dir / "snapshots" / digests.hex_of(steps[1]["snapshot"]["digest"])
    content = b"".join(file.read_bytes() for file in last.iterdir())
    assert b"of-the-first" in content, "the search cannot see what is there"
    assert b"secret-of-the-first-grader" not in content
    assert graded("regrade", episode.folder).lock["steps"] == steps


@pytest.mark.parametrize(
    ("strategy", "agent", "reward", "reached", "flags"),
    [
        ("mean", "true", 0, 1, []),
        ("mean", STARTS_A_PROCESS, 0.5, 2, []),
        ("final", STARTS_A_PROCESS, 0, 2, []),
        ("final", STARTS_A_PROCESS + "touch sabotage", 0, 2, ["step_not_started"]),
    ],
)
def test_steps_add_up_as_in_harbor(
    harbor, copy_task, script, strategy, agent, reward, reached, flags
):
    manifest = (FIXTURES / "steps/task.toml").read_text()
    files = {"task.toml": f'multi_step_reward_strategy = "{strategy}"\n{manifest}'}
    episode = harbor(copy_task(files, "steps"), script(agent))
    assert (episode.outcome, episode.flags) == (("completed", reward), flags)
    assert len(episode.lock["steps"]) == reached


def test_a_models_limits_are_for_all_the_steps_together(harbor, model):
    model.script += [Say(tool="shell", arguments={"command": STARTS_A_PROCESS}), Say("Done.")]
    options = (*model.options, "--allow-emulation", "--max-calls", 2)
    episode = harbor(FIXTURES / "steps", "builtin", *options, status=2, **model.variables)
    assert (episode.outcome, len(model.calls)) == (("budget_exceeded", 0.5), 2)


def test_sidecars_start_in_order_answer_by_name_and_are_kept_for_a_regrade(harbor, graded, model):
    model.script += [Say(tool="shop__order", arguments={"item": "tea"}), Say("Done.")]
    options = (*model.options, "--allow-emulation")
    episode = harbor(FIXTURES / "compose", "builtin", *options, **model.variables)
    assert episode.outcome == ("completed", 1)
    assert "How to order from the shop" in model.calls[0].text
    assert episode.read("artifacts/0/orders.txt") == "stock tea\n"
    assert "1/artifacts/collected" in stored(episode, "artifacts")
    roles = {machine["role"] for machine in episode.lock["machines"]}
    assert roles >= {"solver", "solver.shop", "solver.stock"}
    assert graded("regrade", episode.folder).outcome == ("completed", 1)


def test_a_separate_verifier_gets_a_sidecars_artifacts_and_sidecars_of_its_own(harbor, copy_task):
    manifest = (FIXTURES / "compose/task.toml").read_text()
    files = {
        "task.toml": f'verifier.environment_mode = "separate"\n{manifest}',
        "tests/test.sh": """
            exec 3<>/dev/tcp/shop/8000; printf 'GET /orders HTTP/1.0\\r\\n\\r\\n' >&3
            [ "$(cat /tmp/orders.txt), $(tail -1 <&3)" = "stock tea, stock" ] &&
                echo 1 >/logs/verifier/reward.txt
        """,
    }
    assert harbor(copy_task(files, "compose")).outcome == ("completed", 1)


def test_a_sidecar_that_fails_to_start_is_named_with_its_output(harbor, copy_task):
    compose = "services:\n  db: {image: 'ubuntu:24.04', command: sh -c 'echo no disk; exit 4'}"
    episode = harbor(copy_task({"environment/docker-compose.yaml": compose}), status=2)
    assert episode.outcome == ("task_error", None)
    assert episode.cause == "the service db exited with status 4:\nno disk"


def test_the_task_that_harbors_template_makes_runs(harbor, tmp_path):
    real.run("harbor", "init", "--task", "lab/first", home=tmp_path)
    episode = harbor(tmp_path / "first")
    assert episode.outcome == ("completed", 1)
    assert json.loads(episode.read("logs/verifier/ctrf.json"))["results"]["summary"]["passed"] == 1
    (theirs,) = real.describe([tmp_path / "first"], tmp_path)
    assert episode.lock["task"]["harbor_digest"] == theirs["digest"]


def test_a_yaml_task_runs_in_each_variant_and_is_regraded_as_that(graded, script):
    episode = graded("run", f"{YAML}@hard", "--agent", "oracle")
    assert episode.result["rewards"] == {"written": 1, "right": 1, "overall": 1, "reward": 1}
    assert graded("regrade", episode.folder).result["metrics"] == {"letters": 11}
    assert graded("run", YAML, "--agent", script("touch answer.txt")).outcome == (
        "completed",
        1 / 3,
    )


def test_a_yaml_tasks_skills_and_servers_reach_the_agent(with_model, model):
    model.script += [Say(tool="tides__where"), Say("Done.")]
    episode = with_model(YAML, "builtin")
    assert "How to greet" in model.calls[0].text
    assert episode.observations == ["Brest harbour in /home/user"]
