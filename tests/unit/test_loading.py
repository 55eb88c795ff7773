"""From a folder to the task model, or to a message that says where the mistake is."""

import os

import pytest

from appliance import digests
from appliance.errors import AleError, InvalidFileError, RefusedError
from appliance.policy.admission import admit
from appliance.policy.model import load_policy
from appliance.taskspec.load import load_task, load_tasks
from appliance.taskspec.tree import Tree


def problems(folder):
    with pytest.raises(InvalidFileError) as raised:
        load_task(folder)
    return [(str(f.path.relative_to(folder)), f.line, f.message) for f in raised.value.findings]


def test_digests_follow_ales_recipes(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "a.txt").write_text("hi\n")
    (tmp_path / "bin/run.sh").write_text("exit 0\n")
    (tmp_path / "bin/run.sh").chmod(0o755)
    tree = "b600fb6605028719e8bfd6990459f9434e06775aab554e1cc6419a6b2dd199eb"
    value = "e7ee55af0132e998a840cda16ce18f734c9afb3caafc0dd869bf0621ae6795aa"
    assert Tree.scan(tmp_path).digest() == f"sha256:{tree}"
    assert digests.of_value({"b": [1, 2.0], "a": "é"}) == f"sha256:{value}"


def test_the_digest_covers_included_files_and_bulk_data_has_its_own(make_task):
    plain = load_task(make_task(name="a")).content_digest
    folder = make_task({"tests/assets/big": "1", "tests/__pycache__/x.pyc": ""}, name="a")
    with_assets = load_task(folder)
    assert (with_assets.content_digest, bool(with_assets.assets_digest)) == (plain, True)
    (folder / "include.toml").write_text('"tests/kit" = "ale:kit/robotics_grader"')
    assert "tests/kit/__init__.py" in load_task(folder).files
    assert load_task(folder).content_digest != plain


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"tests/key" = "../../secret"', "neither inside the task"),
        ('"tests/key" = "/etc/passwd"', "neither inside the task"),
        ('"tests/key" = "ale:../pyproject.toml"', "neither inside the task"),
        ('"../out" = "instruction.md"', "relative path inside"),
        ('"tests/test.sh" = "instruction.md"', "already has a file"),
        ('"tests/test.sh/x" = "instruction.md"', "already has a file"),
        ('"tests/x" = "absent"', "does not exist"),
        ('x.py = "instruction.md"', "with the quotes"),
    ],
)
def test_an_include_reaches_nothing_else_of_the_host(make_task, line, message):
    ((file, number, found),) = problems(make_task({"include.toml": f"# shared\n{line}\n"}))
    assert (file, number) == ("include.toml", 2)
    assert message in found


def test_every_mistake_in_a_manifest_is_named_with_its_line(make_task):
    manifest = """\
        schema_version = "1.4+ale.1"
        artifacts = ["/out/../etc"]
        [task]
        name = "no-organisation"
        [environment]
        docker_image = "ale-base"
        memory_md = 1024
        cpus = "2"
        [agent]
        timeout_sec = nan
        cpus = 2
    """
    found = {line: message for _, line, message in problems(make_task({"task.toml": manifest}))}
    assert list(found) == [2, 4, 7, 8, 10, 11]
    assert found[7] == "environment.memory_md: unknown key; did you mean memory_mb?"
    assert found[8] == "environment.cpus: input should be a valid integer, not '2'"
    assert "another table" in found[11]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"task.toml": "a = 1\nb = = 2\n"}, ("task.toml", 2, "not valid TOML")),
        ({"task.toml": "a = " + "[" * 5000}, ("task.toml", 1, "not valid TOML")),
        ({"task.toml": "#" * (5 << 20)}, ("task.toml", 1, "limit of 4 MiB")),
        ({"tests/test.sh": None}, ("tests/test.sh", 1, "required")),
        ({"environment/setup/Setup.sh": ""}, ("environment/setup/Setup.sh", 1, "letter case")),
        ({"task.toml": None, "task.yaml": ""}, ("task.yaml", 1, "must hold keys")),
    ],
)
def test_a_malformed_folder_is_explained(make_task, files, expected):
    ((file, line, message),) = problems(make_task(files))
    assert (file, line) == expected[:2]
    assert expected[2] in message


def test_links_out_of_a_stage_and_special_files_are_refused(make_task):
    folder = make_task()
    (folder / "tests/fine").symlink_to("test.sh")
    (folder / "solution/peek").symlink_to("../tests/test.sh")
    (folder / "tests/host").symlink_to("/etc/passwd")
    os.mkfifo(folder / "tests/pipe")
    assert [file for file, *_ in problems(folder)] == ["solution/peek", "tests/host", "tests/pipe"]


def test_a_manifest_as_windows_saves_it_means_the_same(make_task):
    folder = make_task()
    clean, manifest = load_task(folder), folder / "task.toml"
    text = manifest.read_text().replace("separate", "Separate")
    manifest.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_task(folder).spec_hash == clean.spec_hash
    manifest.write_text(text, encoding="utf-16")
    assert problems(folder) == [("task.toml", 1, "not UTF-8 text; save it as UTF-8")]


def test_a_separate_verifier_inherits_what_it_does_not_set(make_task):
    task = load_task(
        make_task(environment="cpus = 2", verifier="environment = { memory_mb = 512 }")
    )
    verifier = task.steps[0].grading.environment
    assert (verifier.cpus, verifier.memory_mb, verifier.image) == (2, 512, task.environment.image)


def test_a_variable_reads_only_what_the_operator_passed(make_task, monkeypatch):
    monkeypatch.setenv("SITE", "from the operator's shell")
    folder = make_task(environment='env = { A = "${SITE}" }')
    with pytest.raises(RefusedError, match="--env SITE"):
        load_task(folder)
    assert load_task(folder, {"SITE": "passed"}).environment.variables == {"A": "passed"}


def test_two_tasks_may_not_share_a_name(make_task):
    first = make_task()
    first.rename(first.with_name("copy"))
    with pytest.raises(AleError, match="both named tests/sample"):
        load_tasks([make_task().parent])


@pytest.mark.parametrize(
    ("tables", "key"),
    [
        ({"environment": "gpus = 1"}, "environment.gpus"),
        ({"environment": "cpus = 9"}, "environment.cpus is 9, over machine.max_cpus"),
        ({"environment": 'os = "macos"'}, "environment.os"),
        ({"agent": 'user = "root"'}, "agent.user"),
        ({"agent": "sudo = true"}, "agent.sudo"),
        ({"verifier": "environment = { memory_mb = 99999 }"}, "verifier.environment.memory_mb"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(make_task, tables, key):
    admit(load_task(make_task()), load_policy())
    with pytest.raises(RefusedError, match=key):
        admit(load_task(make_task(**tables)), load_policy())


def test_a_malformed_task_exits_3_and_writes_nothing(ale, make_task):
    done = ale("run", make_task(agent="timeout = 5"), "--agent", "oracle", status=3)
    assert (
        "task.toml:13: error: agent.timeout: unknown key; did you mean timeout_sec?" in done.stderr
    )
    assert "oracle, nop" in ale("run", make_task(), "--agent", "orcale", status=3).stderr
    assert not (ale.cwd / "runs").exists()
