"""Snapshots: grading them again, keeping them and letting them go."""

import json

import pytest

from appliance import digests

STRICT = "echo '{\"reward\": 0.25}' >/logs/verifier/reward.json"
ASK_SERVICE = """\
    r=0; [ "$(timeout 60 cat /home/user/service)" = 42 ] && r=1
    echo "{\\"reward\\": $r}" >/logs/verifier/reward.json
"""
SERVE = "mkfifo service; secret=42; while :; do echo $secret >service; sleep 1; done &"


@pytest.mark.parametrize("mode", ["shared", "separate", "snapshot"])
def test_a_regrade_is_a_new_record_that_points_at_the_first(graded, make_task, ale, mode):
    first = graded("run", make_task(mode=mode), "--agent", "oracle")
    again = graded("regrade", first.folder.name)
    assert again.outcome == ("completed", 1)
    assert again.lock["regrade"]["episode_id"] == first.folder.name
    assert again.lock["regrade"]["lock_digest"] == digests.of_file(first.folder / "lock.json")
    assert again.lock["snapshot"] == first.lock["snapshot"]
    ale("lock", "verify", first.folder)


def test_a_corrected_grader_rescues_an_episode_and_must_be_named(graded, make_task, ale, script):
    task = make_task({"tests/test.sh": "exit 1"})
    first = graded("run", task, "--agent", script("exit 9"), status=2)
    assert first.outcome == ("task_error", None)

    (task / "tests/test.sh").write_text(STRICT)
    assert "name it with --task" in ale("regrade", first.folder, status=3).stderr
    again = graded("regrade", first.folder, "--task", task, status=2)
    assert again.outcome == ("agent_error", 0.25)
    assert again.lock["task"] == first.lock["task"]
    assert again.lock["regrade"]["grader"]["content_digest"] != first.lock["task"]["content_digest"]


def test_a_grade_that_needs_processes_needs_the_memory(graded, make_task, ale, script):
    task = make_task({"tests/test.sh": ASK_SERVICE}, mode="shared")
    without = graded("run", task, "--agent", script(SERVE))
    assert without.outcome == ("completed", 1)
    assert "--keep memory" in ale("regrade", without.folder, status=3).stderr
    assert list(without.folder.parent.glob("*/")) == [without.folder]

    kept = graded("run", task, "--agent", script(SERVE), "--keep", "memory")
    again = graded("regrade", kept.folder)
    assert kept.outcome == again.outcome == ("completed", 1)
    assert again.lock["machines"][0]["start"] == "saved-memory"


def test_a_changed_record_or_snapshot_is_not_regraded(graded, make_task, ale, state_dir):
    first = graded("run", make_task(), "--agent", "nop")
    disk = (
        state_dir / "snapshots" / digests.hex_of(first.lock["snapshot"]["digest"]) / "scratch.qcow2"
    )
    with disk.open("ab") as file:
        file.write(b"\0")
    assert "has changed since" in graded("regrade", first.folder, status=2).cause
    (first.folder / "reward.json").write_text(json.dumps({"reward": 1}))
    assert "reward.json: changed" in ale("regrade", first.folder, status=3).stderr


def test_the_quota_and_gc_spare_pins_records_and_needed_images(
    private_state, graded, make_task, ale
):
    ale.state, task = private_state.root, make_task(mode="shared")

    def kept(what="snapshot", field="episode_id"):
        return [entry[field] for entry in ale.json(what, "list")]

    pinned, old = (graded("run", task, "--agent", "oracle") for _ in range(2))
    ale("snapshot", "pin", pinned.folder)
    (private_state.root / "settings.toml").write_text("snapshot_quota_mb = 1")
    new = graded("run", task, "--agent", "oracle")
    assert kept() == [pinned.folder.name, new.folder.name]
    assert "pruned" in ale("regrade", old.folder, status=3).stderr

    images = kept("image", "name")
    planned = ale.json("gc", "--dry-run", "--unused-days", 0)
    assert (len(kept()), kept("image", "name")) == (2, images)
    assert ale.json("gc", "--unused-days", 0) == planned
    assert (kept(), kept("image", "name")) == ([pinned.folder.name], ["ale-base"])
    assert len(ale.json("lock", "verify", "runs")) == 3

    assert "needs image" in ale("image", "rm", "ale-base", status=3).stderr
    assert "is pinned" in ale("snapshot", "rm", pinned.folder.name, status=3).stderr
    ale("snapshot", "unpin", pinned.folder.name)
    ale("snapshot", "rm", pinned.folder.name)
    ale("image", "rm", "ale-base")
    assert kept() == kept("image") == []
