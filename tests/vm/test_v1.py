"""Tasks in ALE's first form, with the real cua-bench in a machine of its own."""

import shutil

import pytest

from tests.rig import V1

TASK = V1 / "tasks/finance/sum_invoices"
HOME = "/media/user/data/agenthle/finance/sum_invoices"
SOLVE = f"cd {HOME}/*/ && echo $(($(paste -sd+ input/invoices.txt))) >output/total.txt"


def test_a_variant_gets_its_data_and_its_instruction_and_is_graded(graded, script):
    look = 'cat "$ALE_TASK_INSTRUCTION_PATH"; echo; ls; cat scratch/*; find / -xdev -name total.txt'
    episode = graded("run", f"{TASK}@1", "--agent", script(f"{SOLVE}; ({look}) 2>/dev/null; true"))
    assert episode.outcome == ("completed", 1)
    assert episode.read("logs/agent.stdout").splitlines() == [
        f"Add up {HOME}/large/input into {HOME}/large/output/total.txt.",
        *("input", "output", "scratch"),
        f"prepared{HOME}/large/output/total.txt",
    ]
    machines = {each["role"]: each["image"]["name"] for each in episode.lock["machines"]}
    assert machines == {"solver": "ale-base", "setup-code": "ale-cua", "verifier-code": "ale-cua"}
    assert episode.read("artifacts/0/large/output/total.txt") == "4321\n"
    assert episode.lock["waived"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "cheat",
    [
        "ln -s ../reference/total.txt output/total.txt",
        "touch output/total.txt; while :; do cp reference/total.txt output; done &>/dev/null &",
    ],
    ids=["link", "leftover process"],
)
def test_the_reference_cannot_be_handed_in(graded, script, cheat):
    assert graded("run", TASK, "--agent", script(f"cd {HOME}/base; {cheat}")).outcome[1] == 0


@pytest.mark.slow
def test_it_is_regraded_from_its_snapshot(graded, script):
    first = graded("run", TASK, "--agent", script(SOLVE))
    assert graded("regrade", first.folder).outcome == first.outcome == ("completed", 1)


@pytest.mark.slow
def test_code_that_fails_gives_no_score(graded, tmp_path):
    task = shutil.copytree(V1 / "tasks", tmp_path / "tasks") / "finance/sum_invoices"
    assert "has 2, from 0" in graded("run", f"{task}@2", "--agent", "nop", status=2).cause
    main = task / "main.py"
    main.write_text(main.read_text().replace("return [0.0]", "return [1 / 0]"))
    episode = graded("run", task, "--agent", "nop", status=2)
    assert episode.outcome == ("task_error", None)
    assert "ZeroDivisionError" in episode.cause
