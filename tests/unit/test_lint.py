"""`ale lint`, `ale new` and `ale task pack`."""

import json

import pytest

from appliance.taskspec import authoring
from appliance.taskspec import lint as rules
from appliance.taskspec.load import load_task, open_folder
from appliance.taskspec.variables import Passed

ANCHOR = {
    "metric": "rms_error",
    "direction": "lower",
    "value": 2,
    "full_at": 0.9,
    "source": "measured",
}
PAYLOAD = "environment/setup/payload"


def lint(folder):
    return rules.lint(open_folder(folder, Passed()))


@pytest.fixture
def findings(make_task):
    def of(files=None, platform="arm", **anchor):
        files = {"tests/anchor.json": json.dumps(ANCHOR | anchor, indent=1)} | (files or {})
        folder = make_task(files, verifier=f'[metadata]\nplatform = "{platform}"')
        return [
            f"{f.path.relative_to(folder)}:{f.line} {f.severity} {f.message}" for f in lint(folder)
        ]

    return of


def test_a_sound_task_of_any_organisation_has_no_findings(findings):
    assert findings(metric="timesteps_to_goal", source="not from a paper") == []


@pytest.mark.parametrize(
    ("anchor", "expected"),
    [
        ({"metric": "meanLatencyMs"}, ":2 error metric: 'latency'"),
        ({"metric": "TODO"}, ":2 error metric"),
        ({"direction": "up"}, ":3 error direction"),
        ({"value": 0}, ":4 error value"),
        ({"value": True}, ":4 error value"),
        ({"value": None}, ":4 warning value: null"),
        ({"full_at": 1.6}, ":5 error full_at"),
        ({"source": "As reported by its authors"}, ":6 error source"),
    ],
)
def test_anchor_rules(findings, anchor, expected):
    (found,) = findings(**anchor)
    assert found.startswith(f"tests/anchor.json{expected}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (f"{PAYLOAD}/a.py", "# the anchor\nopen('/opt/ale/tests/x')"),
        (f"{PAYLOAD}/a.py", '\nprint({"ratio": 1})'),
        ("environment/Dockerfile", "FROM ale-base\nENTRYPOINT x"),
        ("environment/Dockerfile", "FROM ale-base\nCOPY a \\\n  solution /x"),
        ("tests/Dockerfile", "\nFROM registry.example/base"),
        ("tests/anchor.json", "{\n,}"),
    ],
)
def test_robotics_rules_apply_to_robotics_tasks_only(findings, name, text):
    (found,) = findings({name: text})
    assert found.startswith(f"{name}:2 error")
    assert findings({name: text}, platform="office") == []


def test_a_graders_copy_must_match_the_agents(findings):
    assert findings({f"{PAYLOAD}/sim.py": "g = 9.8", "tests/sim.py": "g = 9.8"}) == []
    (found,) = findings({"tests/sim.py": "g = 9.9"})
    assert found.startswith("tests/sim.py:1 error differs")


def test_a_misspelt_platform_does_not_pass_silently(findings):
    (found,) = findings(platform="humaniod")
    assert "warning metadata.platform: did you mean humanoid?" in found


def test_all_findings_come_at_once_and_only_errors_fail(ale, make_task):
    ale("lint", make_task({"notes.txt": "", "tests/extra.sh": "true\r\n"}))
    files = {"instruction.md": " \n", "environment/setup/setup.sh": "true\napt-get -y install gcc"}
    folder = make_task(
        files | {"tests/anchor.json": "{}"}, agent='oops = 1\n[metadata]\nplatform = "uav"'
    )
    found = ale.json("lint", folder, status=1)["findings"]
    places = {(f["path"].removeprefix(f"{folder}/"), f["line"]) for f in found}
    assert places >= {("instruction.md", 1), ("environment/setup/setup.sh", 2), ("task.toml", 13)}
    assert places >= {("notes.txt", 1), ("tests/extra.sh", 1), ("tests/anchor.json", 1)}


def test_a_literal_credential_is_an_error(make_task):
    (found,) = lint(make_task(environment='env = { API_KEY = "abc", MAX_TOKENS = "9" }'))
    assert found.message.startswith("environment.env.API_KEY")


@pytest.mark.parametrize("pattern", ["closed_loop", "open_loop", "artifact_rollout"])
def test_a_new_task_passes_lint_until_it_is_misfiled(ale, pattern):
    assert ale.json("new", "tasks/arm/reach", "--pattern", pattern)["name"] == "local/reach"
    assert ale.json("lint")["findings"] == []
    assert "exists already" in ale("new", "tasks/arm/reach", status=3).stderr
    (ale.cwd / "tasks/arm").rename(ale.cwd / "tasks/hand")
    assert "belongs in tasks/arm/reach" in ale("lint", status=1).stderr


def test_a_packed_task_is_complete_and_has_the_same_digests(ale, tmp_path):
    authoring.create(tmp_path / "source", "closed_loop", "lab")
    ale("task", "pack", "source", "packed")
    assert (tmp_path / "packed/tests/robotics_grader/__init__.py").is_file()
    assert not (tmp_path / "packed/include.toml").exists()
    source, packed = load_task(tmp_path / "source"), load_task(tmp_path / "packed")
    assert (source.content_digest, source.spec_hash) == (packed.content_digest, packed.spec_hash)
