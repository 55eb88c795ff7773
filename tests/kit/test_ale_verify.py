import json
import math
import os
import re
import socketserver
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ale_verify
from ale_verify import ConfigurationError, checks, write

READERS = [
    lambda path: checks.text_equals(path, "secret"),
    lambda path: checks.text_contains(path, "secret"),
    lambda path: checks.text_regex(path, "secret"),
    lambda path: checks.json_value(path, "", "secret"),
    lambda path: checks.csv_value(path, 0, 0, "secret"),
    lambda path: checks.sqlite_value(path, "select a from t", "secret"),
]


@pytest.fixture
def answer(tmp_path):
    return tmp_path / "answer"


def scores(*results):
    return [result["score"] for result in results]


def test_importing_loads_no_heavy_module():
    listing = subprocess.check_output(
        [sys.executable, "-S", "-c", "import ale_verify, sys; print(*sys.modules)"],
        cwd=Path(ale_verify.__file__).parents[1],
        text=True,
    )
    loaded = set(listing.split())
    assert "ale_verify.checks" in loaded
    assert not loaded & {"typing", "pathlib", "subprocess", "sqlite3", "http", "hashlib", "csv"}


@pytest.mark.parametrize(("exact", "rounded"), [(0.994, 0.99), (0.995, 1), (0.004, 0), (1, 1)])
def test_both_files_hold_the_last_reward_rounded_half_up(tmp_path, exact, rounded):
    write({"reward": 0.5}, directory=tmp_path)
    write({"reward": exact, "metrics": {"m": 2}}, directory=tmp_path)
    assert {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()} == {
        "reward.json": {"reward": rounded},
        "verification.json": {"reward": rounded, "metrics": {"m": 2}},
    }


@pytest.mark.parametrize(
    "result",
    [{}, 1, {"reward": 1, "m": math.nan}, *({"reward": r} for r in (True, "1", 1.001, math.nan))],
)
def test_an_invalid_result_writes_nothing(tmp_path, result):
    with pytest.raises(ConfigurationError):
        write(result, directory=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_broken_link_is_neither_a_file_nor_missing(answer):
    assert scores(checks.file_exists(answer), checks.file_missing(answer)) == [0, 1]
    answer.symlink_to("target")
    assert scores(checks.file_exists(answer), checks.file_missing(answer)) == [0, 0]
    answer.with_name("target").touch()
    assert scores(checks.file_exists(answer), checks.file_missing(answer)) == [1, 0]


def test_text_is_compared_unstripped(answer):
    answer.write_text("\ufeffHé\n")
    assert scores(checks.text_equals(answer, "Hé\n"), checks.text_equals(answer, "Hé")) == [1, 0]
    assert scores(checks.text_contains(answer, "é"), checks.text_contains(answer, "x")) == [1, 0]
    assert scores(checks.text_regex(answer, "h", re.I), checks.text_regex(answer, "h")) == [1, 0]
    assert checks.text_equals(answer, "")["evidence"][0]["size_bytes"] == 7


@pytest.mark.parametrize(
    ("where", "expected", "score"),
    [("a.1.b", True, 1), ("a.0", 1.0, 1), ("a.1", {"b": 1}, 0), ("a.2", 1, 0), ("c", None, 0)],
)
def test_json_values_are_found_by_dotted_path(answer, where, expected, score):
    answer.write_text('{"a": [1, {"b": true}]}')
    assert checks.json_value(answer, where, expected)["score"] == score


def test_csv_cells_count_from_the_header(answer):
    answer.write_text('a,b\r\n1,"x,y"\r\n')
    assert scores(*(checks.csv_value(answer, row, 1, "x,y") for row in range(3))) == [0, 1, 0]


def test_a_database_is_read_with_its_log_and_left_unchanged(answer):
    with closing(sqlite3.connect(answer)) as database:
        database.executescript(
            "pragma journal_mode=wal; create table t(a); insert into t values(3)"
        )
        assert checks.sqlite_value(answer, "delete from t returning a", 3)["score"] == 0
        query = "select a from t where a > ?"
        assert scores(*(checks.sqlite_value(answer, query, 3, [n]) for n in (2, 3))) == [1, 0]


def test_an_endless_view_scores_zero(answer, monkeypatch):
    monkeypatch.setenv("ALE_TIME_FACTOR", "0.01")
    with closing(sqlite3.connect(answer)) as database:
        endless = "with recursive n(a) as (select 1 union all select a from n) select a from n"
        database.execute(f"create view t as {endless}")
    assert "interrupted" in checks.sqlite_value(answer, "select count(*) from t", 1)["diagnostic"]


@pytest.mark.parametrize(
    "actual", [1.2, math.nan, True, "1", None, pytest.param(10**5000, id="huge")]
)
def test_only_a_close_number_is_numeric(actual, tmp_path):
    result = checks.numeric(actual, 1, abs_tolerance=0.1)
    assert scores(result, checks.numeric(1.05, 1, abs_tolerance=0.1)) == [0, 1]
    write({"reward": 0, "check": result}, directory=tmp_path)


@pytest.mark.parametrize(
    "plant",
    [
        pytest.param(lambda path: None, id="nothing"),
        pytest.param(os.mkfifo, id="fifo"),
        pytest.param(Path.mkdir, id="directory"),
        pytest.param(lambda path: path.symlink_to("/dev/zero"), id="device"),
        pytest.param(lambda path: path.symlink_to(path), id="loop"),
        pytest.param(lambda path: (path.touch(), os.truncate(path, 1 << 36)), id="huge"),
        pytest.param(lambda path: path.write_text("[" * 200_000), id="deep"),
        pytest.param(lambda path: path.write_text("[NaN]"), id="NaN"),
    ],
)
def test_a_hostile_file_scores_zero_and_can_be_reported(answer, plant, tmp_path):
    plant(answer)
    results = [read(answer) for read in READERS]
    assert not any(scores(*results))
    write({"reward": 0, "checks": results}, directory=tmp_path)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.sampled_from([b"", b'{"', b"SQLite format 3\0"]), st.binary())
def test_no_content_makes_a_check_raise(tmp_path_factory, start, rest):
    answer = tmp_path_factory.getbasetemp() / "any-content"
    answer.write_bytes(start + rest)
    json.dumps([read(answer) for read in READERS], allow_nan=False)


def test_links_are_followed_except_into_the_graders_files(answer, tmp_path, monkeypatch):
    stage = tmp_path / "tests"
    stage.mkdir()
    (stage / "expected").write_text("secret")
    answer.symlink_to(stage)
    assert checks.text_equals(answer / "expected", "secret")["score"] == 1
    monkeypatch.setenv("ALE_STAGE_DIR", str(stage))
    assert checks.text_equals(stage / "expected", "secret")["score"] == 1
    for read in (checks.file_exists, *READERS):
        assert "grader's own files" in read(answer / "expected")["diagnostic"]


@pytest.mark.parametrize(
    ("script", "expectations", "score"),
    [
        ("echo a; echo bc >&2", {"stdout": "a\n", "stderr": re.compile("c")}, 1),
        ("exit 3", {"exit_code": 3}, 1),
        ("sleep 2 & echo a", {"stdout": "a\n", "timeout_seconds": 1}, 1),
        ("exit 3", {}, 0),
        ("echo a", {"stdout": "a"}, 0),
        ("sleep 60", {"timeout_seconds": 0.1}, 0),
        ("yes", {}, 0),
    ],
)
def test_commands_are_judged_within_bounds(script, expectations, score):
    assert checks.command(["sh", "-c", script], **expectations)["score"] == score


def test_a_missing_program_scores_zero(answer):
    assert checks.command([answer])["score"] == 0


class Site(socketserver.StreamRequestHandler):
    def handle(self):
        page = self.request.recv(4096).split()[1]
        with suppress(ConnectionError):
            if page == b"/moved":
                self.wfile.write(b"HTTP/1.0 302 Found\r\nLocation: /\r\n\r\n")
                return
            self.wfile.write(b"junk" if page == b"/junk" else b"HTTP/1.0 200 OK\r\n\r\nhello")
            while page == b"/flood":
                self.wfile.write(bytes(1 << 20))
            while page == b"/trickle":
                self.wfile.write(b".")
                time.sleep(0.02)


@pytest.fixture(scope="module")
def site():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize(
    ("page", "expectations", "score"),
    [
        ("/", {"contains": "hello"}, 1),
        ("/moved", {"status": 302}, 1),
        ("/", {"contains": "goodbye"}, 0),
        ("/moved", {}, 0),
        ("/junk", {}, 0),
        ("/flood", {}, 0),
        ("/trickle", {"timeout_seconds": 0.2}, 0),
    ],
)
def test_pages_are_judged_within_bounds(site, page, expectations, score):
    assert checks.http(site + page, **expectations)["score"] == score


@pytest.mark.parametrize("url", ["http://example.invalid/", "file:///nothing", "localhost"])
def test_only_loopback_addresses_are_fetched(url, monkeypatch):
    monkeypatch.setattr("socket.create_connection", lambda *_: pytest.fail("connected"))
    with pytest.raises(ConfigurationError):
        checks.http(url)


def test_trajectory_checks_look_at_the_agents_steps(answer, monkeypatch):
    monkeypatch.delenv("ALE_TRAJECTORY_PATH", raising=False)
    assert checks.trajectory_tool_not_used("bash")["score"] == 0
    monkeypatch.setenv("ALE_TRAJECTORY_PATH", str(answer))
    called = {"source": "agent", "tool_calls": [{"function_name": "bash"}]}
    answer.write_text(json.dumps({"steps": [{"source": "user"}, called, {"source": "agent"}]}))
    assert scores(*map(checks.trajectory_tool_used, ["bash", "edit"])) == [1, 0]
    assert scores(*map(checks.trajectory_tool_not_used, ["bash", "edit"])) == [0, 1]
    assert scores(*(checks.trajectory_turn_count(n, n) for n in (1, 2, 3))) == [0, 1, 0]
    answer.write_text('{"steps": [1]}')
    assert checks.trajectory_turn_count()["score"] == 0


@pytest.mark.parametrize(
    "mistake",
    [
        lambda path: checks.text_regex(path, "("),
        lambda path: checks.text_equals(path, 1),
        lambda path: checks.csv_value(path, -1, 0, ""),
        lambda path: checks.numeric(1, 1, abs_tolerance=-1),
        lambda path: checks.command("true"),
        lambda path: checks.command(["true"], timeout_seconds=0),
        lambda path: checks.trajectory_turn_count(2, 1),
    ],
)
def test_a_bad_argument_raises_even_when_the_agent_left_nothing(answer, mistake):
    with pytest.raises(ConfigurationError):
        mistake(answer)
