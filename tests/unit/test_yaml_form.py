"""Tasks with a `task.yaml`."""

import pytest

from appliance.errors import AleError, InvalidFileError, RefusedError
from appliance.policy.admission import admit
from appliance.policy.model import load_policy
from appliance.taskspec.load import load_task, load_tasks

LEAST = "spec_type: core/v1\nname: least\nimage: {kind: container}\nparams: {word: a}\n"


def test_a_variant_changes_only_the_keys_that_it_sets(copy_task):
    folder = copy_task(fixture="yaml")
    base, hard = load_tasks([folder.with_name("sample@{base, Hard}")])
    assert load_task(folder).name == base.name == "greeting"
    assert hard.name == "greeting@hard"
    assert hard.steps[0].instruction == "Write salutations to ~/answer.txt. It costs $0.\n"
    assert [task.steps[0].agent_timeout_sec for task in (base, hard)] == [900, 60]
    assert hard.environment.memory_mb == 1024
    assert base.spec_hash != hard.spec_hash
    with pytest.raises(AleError, match="no variant 'easy'; it has base, hard"):
        load_task(folder.with_name("sample@easy"))


@pytest.mark.parametrize(
    ("files", "place", "message"),
    [
        ({"instruction.md": "$word\n${other}"}, "instruction.md:2", "not in params"),
        ({"instruction.md": "$word costs $5"}, "instruction.md:1", "written $$"),
        ({"instruction.md": "$word in {self.folder}"}, "instruction.md:1", "first form"),
        ({"instruction.md": "Nothing."}, "task.yaml:4", "does not use it"),
        ({"task.yaml": LEAST + "resources:\n  cpu: 2"}, "task.yaml:6", "did you mean cpus?"),
        ({"task.yaml": LEAST + "variants: [{name: base}]"}, "task.yaml:5", "reserved"),
        ({"task.yaml": LEAST + "tools: {skills: [{path: ../x}]}"}, "task.yaml:5", "has no file"),
        ({"task.yaml": "instruction: Do it."}, "task.yaml:1", "harbor task migrate"),
        ({"verify/run.sh": None}, "verify/run.sh:1", "required"),
        (
            {"task.yaml": LEAST + "tools: {skills: [{path: verify}]}", "verify/SKILL.md": ""},
            "verify:1",
            "given to the agent",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(copy_task, files, place, message):
    folder = copy_task({"task.yaml": LEAST} | files, "yaml")
    with pytest.raises(InvalidFileError) as raised:
        load_task(folder)
    (found,) = raised.value.findings
    assert f"{found.path.relative_to(folder)}:{found.line}" == place
    assert message in found.message


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"verify/verify.py": 'a = 1\nv.judge(\n  "llm", "tone")'}, "verify.py:2 asks for a model"),
        ({"task.yaml": LEAST + "resources: {sudo: true}"}, "resources.sudo"),
        ({"task.yaml": LEAST.replace("container", "vm")}, "image.kind"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(copy_task, files, named):
    control = copy_task({"verify/verify.py": '# v.judge("llm")\njudge(answer)'}, "yaml", "control")
    admit(load_task(control), load_policy())
    with pytest.raises(RefusedError, match=named):
        admit(load_task(copy_task(files, "yaml")), load_policy())
