"""Bulk data that a task declares, and services of its own."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from appliance import shipped
from appliance.errors import InvalidFileError
from appliance.taskspec.load import load_task

TEXT = b"a\nb\n"
SERVICE = """\
[[environment.services]]
name = "sim"
port = 8000
command = ["true"]
env = { RESETS = "${RESETS:-0}" }
"""


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "données/deep er").mkdir(parents=True)
    (folder / "é 1.txt").write_bytes(TEXT)
    return folder.parent


def declaring(make_task, url="", name="deep er/é 1.txt"):
    listed = f'{url}\n[files]\n"{name}" = "{hashlib.sha256(TEXT).hexdigest().upper()}"\n'
    include = '"tests/data" = "tests/own.assets.toml"'
    return make_task({"tests/own.assets.toml": listed, "include.toml": include})


def test_a_task_waits_for_its_assets_and_then_holds_them(ale, make_task, source):
    task = declaring(make_task)
    assert "`ale assets` gets it" in ale("lint", task).stderr
    for command in (("run", task, "--agent", "nop"), ("task", "pack", task, "packed")):
        assert "`ale assets` gets it" in ale(*command, status=3).stderr
    assert "has no URL" in ale("assets", task, status=3).stderr

    assert ale.json("assets", task, ALE_ASSETS=str(source))["fetched"] == 1
    assert ale.json("assets", task)["fetched"] == 0
    ale("task", "pack", task, "packed")
    assert (ale.cwd / "packed/tests/data/deep er/é 1.txt").read_bytes() == TEXT

    next((ale.state / "assets").iterdir()).write_text("rot")
    assert ale.json("assets", task, "--from", source)["fetched"] == 1


def test_only_a_download_with_the_pinned_sum_is_kept(ale, make_task, source):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=source)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        task = declaring(make_task, f'url = "http://127.0.0.1:{web.server_port}/"')
        (file := source / "deep er/é 1.txt").write_bytes(TEXT.replace(b"\n", b"\r\n"))
        assert "line endings" in ale("assets", task, status=3, no_proxy="*").stderr
        assert not list((ale.state / "assets").iterdir())
        file.write_bytes(TEXT)
        assert ale.json("assets", task, no_proxy="*")["size_bytes"] == len(TEXT)
        web.shutdown()


@pytest.mark.parametrize(
    ("url", "name"), [("", "../test.sh"), ("", "/etc/x"), ('url = "file:///etc"', "passwd")]
)
def test_a_list_cannot_reach_outside(make_task, url, name):
    with pytest.raises(InvalidFileError, match=r"relative path|http\(s\)"):
        load_task(declaring(make_task, url, name))


def test_a_services_settings_are_part_of_the_version(make_task):
    task = make_task({"services/sim/Dockerfile": "FROM ale-base"}, environment=SERVICE)
    usual, same, other = (load_task(task, p) for p in ({}, {"RESETS": "0"}, {"RESETS": "50"}))
    assert usual.spec_hash == same.spec_hash != other.spec_hash
    assert not usual.steps[0].grading.environment.sidecars


def test_services_that_contradict_each_other_are_named(make_task):
    with pytest.raises(InvalidFileError, match=r"(?s)sim/Dockerfile.*same name or port"):
        load_task(make_task(environment=SERVICE * 2))


def test_a_task_keeps_the_spec_hash_that_stored_sets_have():
    task = load_task(shipped.TASKS / "space/fault_adaptive_spacecraft_docking")
    assert task.spec_hash.startswith("sha256:25a664e1007209040a635b0bf50b4719")
