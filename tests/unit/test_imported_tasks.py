"""Tasks that name an imported image, a licence or a GPU, and tasks of ALE's first form."""

import codecs
import shutil

import pytest

from appliance.episode.verdict import read_evaluation
from appliance.errors import GraderError, InvalidFileError
from appliance.taskspec.load import load_task, load_tasks
from appliance.taskspec.systems import WINDOWS
from tests.rig import V1

WINDOWS_TASK = """\
schema_version = "1.4+ale.1"
artifacts = ['C:\\Users\\user\\out', 'e:\\data\\*.csv', 'Documents\\a.txt']
[task]
name = "tests/windows"
[environment]
os = "Windows"
vm_base = "ghcr.io/agentslastexam/vm-windows10-base:latest"
"""
SCRIPTS = {"solution/solve.bat": "echo 1\necho 2\n", "tests/test.ps1": "'é'\n"}


def test_a_windows_task_has_its_own_scripts_and_paths(make_task):
    task = load_task(make_task({"task.toml": WINDOWS_TASK, "environment/build.ps1": ""} | SCRIPTS))
    (step,) = task.steps
    assert (step.solution.script, step.grading.tests.script) == (
        "echo 1\r\necho 2\r\n",
        "\ufeff'é'\n",
    )
    assert WINDOWS.native(step.grading.tests.folder) == r"C:\ProgramData\ALE\tests"
    sources = [each.source for each in step.artifacts]
    assert sources == ["/Users/user/out", "/E:/data/*.csv", "Documents/a.txt"]
    assert WINDOWS.native(sources[1]) == r"E:\data\*.csv"
    assert (task.environment.image.script, step.grading.mode) == ("build.ps1", "separate")


def test_a_task_with_a_setup_keeps_its_shared_grader(make_task):
    files = {"task.toml": WINDOWS_TASK, "environment/setup/setup.ps1": ""} | SCRIPTS
    assert load_task(make_task(files)).steps[0].grading.mode == "shared"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"task.toml": WINDOWS_TASK}, "solve.ps1:1: error: this file is required"),
        ({"task.toml": WINDOWS_TASK.rpartition("vm_base")[0]} | SCRIPTS, "needs vm_image"),
        (
            {"task.toml": WINDOWS_TASK, "environment/Dockerfile": ""} | SCRIPTS,
            "takes no Dockerfile",
        ),
        ({"task.toml": WINDOWS_TASK.replace("Documents", "..")} | SCRIPTS, "without '..'"),
    ],
)
def test_a_windows_task_that_cannot_work_says_why(make_task, files, problem):
    with pytest.raises(InvalidFileError, match=problem):
        load_task(make_task(files))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/settings.toml").write_text(f'[v1]\ndata = "{tmp_path}/lab é/data"')
    monkeypatch.setenv("ALE_STATE_DIR", str(tmp_path / "state"))
    return shutil.copytree(V1, tmp_path / "lab é")


def test_the_first_form_loads_without_running_its_code(checkout):
    other, invoices = load_tasks([checkout])
    machine = other.environment
    assert (machine.os, machine.gpus, machine.image.imported) == ("windows", 1, "gpu-license")
    assert (invoices.environment.cpus, invoices.environment.memory_mb) == (1, 2048)
    package = invoices.steps[0].grading.tests.files
    assert "common_config.py" in package
    assert not [name for name in package if "other" in name or "reference" in name]


def test_its_digests_cover_its_data_and_the_code_that_it_shares(checkout):
    before = load_task(folder := checkout / "tasks/finance/sum_invoices")
    digests = before.content_digest, before.assets_digest
    (checkout / "tasks/finance/other/main.py").write_text("")
    card = folder / "task_card.json"
    assert (load_task(folder).content_digest, load_task(folder).assets_digest) == digests
    (checkout / "tasks/common_config.py").write_text("")
    (checkout / "data/finance/sum_invoices/base/reference/total.txt").write_text("43")
    card.write_bytes(codecs.BOM_UTF8 + card.read_bytes().replace(b"\n", b"\r\n"))
    after = load_task(folder)
    assert not {after.content_digest, after.assets_digest} & set(digests)
    assert after.spec_hash == before.spec_hash


@pytest.mark.parametrize(
    ("returned", "reward"),
    [([0.333, "x"], 0.333), (1, 1), (True, 1), ({"score": 0}, 0), ({"final_score": 0.5}, 0.5)],
)
def test_a_score_has_three_forms(returned, reward):
    assert read_evaluation(returned).reward == reward


@pytest.mark.parametrize("returned", [None, [], "1", [float("nan")], 1.5, {"points": 1}])
def test_anything_else_is_no_score(returned):
    with pytest.raises(GraderError):
        read_evaluation(returned)
