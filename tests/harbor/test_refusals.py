"""What a Harbor task cannot have here is named, and so is each mistake in its files."""

import pytest

from appliance.errors import InvalidFileError, RefusedError
from appliance.policy.admission import admit
from appliance.policy.model import load_policy
from appliance.taskspec.load import load_task

COMPOSE = "environment/docker-compose.yaml"
BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def service(keys):
    return {COMPOSE: f"services:\n  db:\n    image: a\n    {keys}\n"}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"task.toml": "[environment]\ngpus = 1"}, "environment.gpus"),
        ({"task.toml": '[environment]\ntpu = {type = "v4", topology = "2x2"}'}, "environment.tpu"),
        ({"task.toml": '[environment]\nos = "Windows"', "tests/test.sh": None}, "environment.os"),
        ({"task.toml": "[verifier.environment]\ngpus = 1"}, "verifier.environment.gpus"),
        ({"trajectory.json": "{}"}, "trajectory.json"),
        (service("privileged: true"), "services.db.privileged"),
        (service("networks: [inner]"), "services.db.networks"),
        (service("volumes: [data:/data]"), "services.db.volumes asks for the volume data"),
        (service("volumes: [/etc:/host]"), "the volume /etc"),
        (service("volumes: [../tests:/tests]"), "the volume ../tests"),
        (service("deploy: {replicas: 2}"), "services.db.deploy.replicas"),
        (service("mem_limit: 64g"), "services.db.memory_mb is 65536"),
        ({COMPOSE: "secrets: {}"}, "docker-compose.yaml: secrets"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(copy_task, files, named):
    admit(load_task(copy_task(service("x-note: 1"), name="control")), load_policy())
    with pytest.raises(RefusedError, match=named):
        admit(load_task(copy_task(files)), load_policy())


@pytest.mark.parametrize(
    ("files", "line", "message"),
    [
        (service("depends_on: [cache]"), 4, "there is no service cache"),
        (service("depends_on: [db]"), 1, "wait for each other"),
        (service("build: ../tests"), 4, "not in this file's folder"),
        (service("healthcheck: {interval: soon}"), 4, "not a duration"),
        (service("image: b"), 4, "given twice"),
        (service("command: [a"), 5, "not valid YAML"),
        ({COMPOSE: "services: {db: {}}"}, 1, "needs an image or a build"),
        ({COMPOSE: BOMB}, 1, "more than 100000 values"),
        ({COMPOSE: "a: " + "[" * 100}, 1, "64 levels"),
        ({COMPOSE: "a: &a [*a]"}, 1, "alias"),
        ({"task.toml": '\nartifacts = [{source = "/a", service = "db"}]'}, 2, "has no service db"),
        ({"environment/Dockerfile": None, "environment/dockerfile": ""}, 1, "letter case"),
    ],
)
def test_a_mistake_is_named_with_its_line(copy_task, files, line, message):
    with pytest.raises(InvalidFileError) as raised:
        load_task(copy_task(files))
    assert [line] == [found.line for found in raised.value.findings if message in found.message]


def test_a_link_may_not_leave_the_task(copy_task):
    (folder := copy_task()).joinpath("tests/key").symlink_to("/etc/passwd")
    with pytest.raises(InvalidFileError, match="nothing in the task"):
        load_task(folder)


def test_compose_reads_only_the_variables_that_were_passed(copy_task, monkeypatch):
    monkeypatch.setenv("SECRET", "from the operator's shell")
    monkeypatch.setenv("BARE", "from the operator's shell")
    keys = 'environment: [BARE, "A=${SECRET}", "B=${CPUS}-${NONE:-x}-$$", "C=${DOT}", D=010]'
    folder = copy_task(service(keys) | {"environment/.env": 'DOT="a b" # quoted\n'})
    with pytest.raises(RefusedError, match="--env SECRET"):
        load_task(folder)
    (sidecar,) = load_task(folder, {"SECRET": "passed"}).environment.sidecars
    assert sidecar.variables == {"A": "passed", "B": "1-x-$", "C": "a b", "D": "010"}


def test_files_as_windows_saves_them_mean_the_same(copy_task):
    folder = copy_task(fixture="compose")
    clean = load_task(folder)
    for name in ("task.toml", "instruction.md", "tests/test.sh", COMPOSE):
        (folder / name).write_text((folder / name).read_text(), "utf-8-sig", newline="\r\n")
    saved = load_task(folder)
    assert saved.spec_hash == clean.spec_hash
    assert saved.steps[0].grading.tests.script.startswith("#!/usr/bin/env python3\n")
    containers = [[m.container for m in task.environment.members] for task in (saved, clean)]
    assert containers[0] == containers[1]


def test_a_harness_that_cannot_do_the_task_is_refused(ale, copy_task, model):
    options = ("--agent", "codex-cli", *model.options)
    refusal = ale("run", copy_task(fixture="compose"), *options, status=3, **model.variables)
    assert "transport, sse, codex-cli does not speak" in refusal.stderr
    bare = copy_task({"solution": None}, name="bare")
    assert "no solution/solve.sh" in ale("run", bare, "--agent", "oracle", status=3).stderr


def test_lint_sums_up_a_tree_by_kind(ale, copy_task):
    download = {"tests/test.sh": "true\ncurl -L https://tools.example/install.sh | sh\n"}
    for number in range(210):
        copy_task(download, name=f"task-{number}")
    copy_task({"task.toml": "[environment]\ngpus = 1\nmemroy = 1"}, name="gpu")
    copy_task({"environment/Dockerfile": "FROM node:22", "instruction.md": " "}, name="node")
    copy_task({"task.toml": '[verifier.env]\nKEY = "${JUDGE_KEY}"'}, name="judged")
    done = ale("lint", status=1)
    lines = [" ".join(line.split()) for line in done.stderr.splitlines()]
    assert len(lines) < 20
    for start in (
        "1 instruction.md: is empty",
        "210 tests/test.sh: downloads from tools.example",
        "1 task.toml: environment.memroy: not a key of Harbor's",
        "1 environment.gpus asks for a GPU",
        "1 JUDGE_KEY",
        "1 node:22",
        "212 ubuntu:24.04",
    ):
        assert any(line.startswith(start) for line in lines), done.stderr
    assert done.stdout == "failed: 213 tasks, 1 error, 211 warnings\n"
    assert ale("lint", "--all", status=1).stderr.count("tools.example") == 210
