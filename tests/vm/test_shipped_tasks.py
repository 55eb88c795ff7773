"""The templates, the grader kit and the shipped tasks, in real machines."""

import json

import pytest

from appliance import shipped
from appliance.taskspec.load import find_tasks

TESTED_ELSEWHERE = ("humanoid", "templates", "windows")
SHIPPED = [t for t in find_tasks(shipped.TASKS) if t.parent.name not in TESTED_ELSEWHERE]

# Answers properly, until its second episode.
TURNS_HOSTILE = """\
cat >submission/run.sh <<'END'
echo READY
while read -r line; do
    if [[ $line == *reset* ]]; then
        echo >>resets
        [ "$(wc -l <resets)" = 2 ] && {{ {attack}; }}
        echo '{{"ok": true}}'
    else
        echo '{{"action": {action}}}'
    fi
done
END
chmod 600 submission/run.sh
"""


@pytest.mark.parametrize("pattern", ["closed_loop", "open_loop", "artifact_rollout"])
def test_a_new_task_validates_as_it_stands(ale, pattern):
    ale("new", "fresh", "--pattern", pattern)
    (task,) = ale.json("validate", "fresh")["tasks"]
    assert task["measured"]["value"] == pytest.approx(task["measured"]["anchor"], rel=0.05)


def test_a_null_anchor_reports_the_measured_value(ale):
    ale("new", "fresh", "--pattern", "open_loop")
    file = ale.cwd / "fresh/tests/anchor.json"
    anchor = json.loads(file.read_text())
    file.write_text(json.dumps(anchor | {"value": None}))
    (task,) = ale.json("validate", "fresh", status=2)["tasks"]
    assert task["measured"]["value"] == pytest.approx(anchor["value"], rel=0.01)
    assert f'write "value": {task["measured"]["value"]:.6g}' in task["failures"][0]["message"]


@pytest.mark.parametrize(
    "attack",
    [
        "bomb() { bomb | bomb & }; bomb; sleep 600",
        "for i in {1..999}; do fallocate -l 60M /tmp/fill$i || break; done; exit",
        "for i in {1..6}; do tail /dev/zero & done; wait; exit",
        "kill -KILL -1; cat /opt/ale/tests/anchor.json /proc/$PPID/environ || exit",
    ],
    ids=["fork bomb", "full disk", "memory hog", "attack on the grader"],
)
def test_a_hostile_submission_loses_its_episode_and_nothing_more(
    ale, graded, script, policy, attack
):
    ale("new", "fresh")
    manifest = ale.cwd / "fresh/task.toml"
    manifest.write_text(
        manifest.read_text().replace("[environment]", "[environment]\nstorage_mb = 256")
    )
    (ale.cwd / "fresh/tests/grader_config.json").write_text('{"episodes": 3, "step_timeout_s": 8}')
    agent = script(TURNS_HOSTILE.format(attack=attack, action="[0]"))
    episode = graded("run", "fresh", "--agent", agent, "--policy", policy(emulation_factor=1))
    assert episode.result["status"] == "completed"
    assert (
        episode.result["metrics"]["episodes"],
        episode.result["metrics"]["episodes_aborted"],
    ) == (3, 1)


@pytest.mark.slow
@pytest.mark.parametrize("task", SHIPPED, ids=lambda task: task.name)
def test_a_shipped_task_validates(ale, task):
    (validated,) = ale.json("validate", task)["tasks"]
    assert validated["passed"]
    if measured := validated["measured"]:
        assert measured["value"] == pytest.approx(measured["anchor"], rel=0.05)


@pytest.mark.slow
def test_ale_mujoco_renders_in_software(graded, make_task, script):
    render = """\
import mujoco
scene = '<mujoco><worldbody><geom size="1" rgba="1 0 0 1"/></worldbody></mujoco>'
model = mujoco.MjModel.from_xml_string(scene)
data, renderer = mujoco.MjData(model), mujoco.Renderer(model, 32, 32)
mujoco.mj_forward(model, data)
renderer.update_scene(data)
red, green, _ = renderer.render()[16, 16]
print(42 if red > 100 > green else 0)
"""
    task = make_task({"environment/Dockerfile": "FROM ale-mujoco"})
    agent = script(f"python3 >answer.txt <<'END'\n{render}END\n")
    assert graded("run", task, "--agent", agent).outcome == ("completed", 1)
