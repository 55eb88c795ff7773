"""The stores that every `ale` process on a host shares."""

import asyncio
import os

import pytest

from appliance.errors import HostError
from appliance.host.account import Account
from appliance.host.store import Store
from appliance.host.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return Workspace(tmp_path / "work", Account("me", os.geteuid(), os.getegid()))


@pytest.fixture
def store(tmp_path, workspace):
    (tmp_path / "store").mkdir()
    return Store(tmp_path / "store", workspace)


async def test_an_entry_is_made_once_however_many_want_it(store):
    drafts = []

    async def make(draft):
        drafts.append(draft)
        await asyncio.sleep(0.05)
        (draft / "file").write_text("made")

    async def read():
        async with store.obtain("key", make) as entry:
            assert not store.remove("key")
            return (entry / "file").read_text()

    assert await asyncio.gather(*(read() for _ in range(5))) == ["made"] * 5
    assert len(drafts) == 1
    assert store.remove("key")
    assert list(store.root.iterdir()) == []


async def test_a_failed_entry_leaves_nothing(store, workspace):
    async def make(draft):
        (draft / "half").touch()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await store.obtain("key", make).__aenter__()
    assert [*store.root.iterdir(), *workspace.root.iterdir()] == []


def test_a_sweep_takes_only_what_nobody_holds(workspace):
    (workspace.root / "left by a dead process").mkdir()
    with workspace.directory() as held:
        workspace.sweep()
        assert list(workspace.root.iterdir()) == [held]


def test_a_link_is_not_stored_and_its_target_is_left_alone(store, workspace, tmp_path):
    (target := tmp_path / "target").touch(0o400)
    with workspace.directory() as draft:
        (draft / "disk").symlink_to(target)
        with pytest.raises(HostError, match="not a plain file"):
            store.publish(draft, "key")
    assert target.stat().st_mode & 0o777 == 0o400
