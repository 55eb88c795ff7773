import json

import pytest

from appliance.episode import provenance
from appliance.records.runlock import TaskSetIdentity
from appliance.taskspec.load import load_task
from appliance.taskspec.sets import load_set
from tests.synthetic import Records

ANCHOR = {"metric": "error", "direction": "lower", "value": 2.0, "full_at": 0.8}


@pytest.fixture
def records(tmp_path, state_dir):
    return Records(tmp_path / "runs", state_dir)


@pytest.fixture
def make_set(ale, make_task):
    """`set.toml`, of an anchored task and a plain one. Returns their identities and its own."""

    def make(*options):
        tasks = [
            make_task({"tests/anchor.json": json.dumps(ANCHOR)}, name="reach"),
            make_task(name="plain"),
        ]
        ale("task", "set", "arms", "1.0", *tasks, "--out", "set.toml", *options)
        made = load_set(ale.cwd / "set.toml")
        of_set = TaskSetIdentity(
            name=made.name, version=made.version, digest=made.digest, private=made.private
        )
        return *(provenance.of_task(load_task(task)) for task in tasks), of_set

    return make
