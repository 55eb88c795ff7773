"""A grader that could not download its tools gives no score. DNS is a stub; servers are our own."""

import socket
from functools import partial

import pytest

from tests.harbor.tasks import SMALL, STUB_DNS
from tests.network.sites import PROXY_USER, Files, SiteProxy, serving

HOST = "tools.example"
WITH_CURL = {"environment/Dockerfile": "FROM ale-base\nWORKDIR /app\n", "task.toml": SMALL}
CHECKS = """
    [ "$(cat /app/answer.txt)" = done ] && [ -z "$failed" ]
    echo $((1 - $?)) >/logs/verifier/reward.txt
"""
SOLVES = "echo done >/app/answer.txt\n"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/tool").write_text("the tool\n")
    with serving(partial(Files, directory=tmp_path / "site")) as running:
        running.url = f"http://{HOST}:{running.port}/tool"
        yield running


@pytest.fixture
def task(copy_task):
    def make(first, **files):
        tests = {"tests/test.sh": f"{first} || failed=1\n{CHECKS}"}
        return copy_task(
            WITH_CURL | tests | {name.replace("_", "."): v for name, v in files.items()}
        )

    return make


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_lost_download_is_no_zero_and_the_kept_processes_are_graded_later(
    ale, harbor, graded, task, script, server
):
    folder = task(f"curl -fs {server.url} && pgrep tail")
    episode = harbor(folder, script(SOLVES + "tail -f /dev/null &>/dev/null &"), status=2)
    assert episode.outcome == ("env_error", None)
    assert f"needs {HOST}" in episode.cause

    def is_pinned():
        kept = ale.json("snapshot", "list")
        return next(each["pinned"] for each in kept if each["episode_id"] == episode.folder.name)

    assert (episode.lock["snapshot"]["kept"], is_pinned()) == ("memory", True)
    again = graded("regrade", episode.folder, "--allow-host", HOST, TEST_HOSTS=HOST, **STUB_DNS)
    assert (again.outcome, server.seen, is_pinned()) == (("completed", 1), ["/tool"], False)


@pytest.mark.parametrize("how", ["refused", "private", "no reference", "no network", "no verdict"])
def test_however_the_download_fails(harbor, task, how):
    port = closed_port()
    files = {
        "no reference": {"solution": None},
        "no network": {"task_toml": SMALL + "allow_internet = false"},
    }
    first = f"curl -fs http://{HOST}:{port}" + " || exit 1; true" * (how == "no verdict")
    options = () if how == "private" else ("--allow-host", HOST)
    episode = harbor(task(first, **files.get(how, {})), "nop", *options, status=2, TEST_HOSTS=HOST)
    assert episode.outcome == ("env_error", None)
    assert HOST in episode.cause


def test_a_passing_outage_is_regraded_by_the_run_itself(ale, task, script, server):
    options = ("--agent", script(SOLVES), "--allow-host", HOST)
    ran = ale.json(
        "run", task(f"curl -fs {server.url}"), *options, TEST_LATE_HOSTS=HOST, **STUB_DNS
    )
    (episode,) = ran["episodes"]
    assert ("-regrade-" in episode["episode_id"], episode["rewards"]) == (True, {"reward": 1})


def test_full_marks_stand_whatever_failed(harbor, task):
    episode = harbor(task(f"curl -fs http://{HOST}; true"))
    assert (episode.outcome, episode.flags) == (("completed", 1), [])


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"task_toml": SMALL + "allow_internet = false"},
        {"task_toml": SMALL + 'network_mode = "allowlist"', "solution": None},
    ],
    ids=["public", "no network", "an allowlist and no reference"],
)
def test_a_grader_that_checks_that_a_host_is_blocked_scores(harbor, task, script, files):
    episode = harbor(task(f"! (exec 3<>/dev/tcp/{HOST}/443)", **files), script("true"))
    assert (episode.outcome, episode.flags) == (("completed", 0), ["connection_failed"])


SABOTAGE = {
    "another host": "sed -i 's/tools/other/' /app/.curlrc",
    "another port": "sed -i 's/:[0-9]*\\/tool/:1/' /app/.curlrc",
    "its own names": f"echo 127.0.0.9 {HOST} >>/etc/hosts",
    "its own resolver": "echo nameserver 127.0.0.9 >/etc/resolv.conf",
    "a leftover process": f"(while :; do curl -s http://{HOST}:1; done) &>/dev/null &",
}


@pytest.mark.parametrize("sabotage", SABOTAGE)
def test_an_agent_cannot_turn_its_zero_into_an_outage(harbor, task, script, server, sabotage):
    folder = task("curl -fs --config /app/.curlrc")
    with (folder / "environment/Dockerfile").open("a") as dockerfile:
        dockerfile.write("COPY curlrc .curlrc\n")
    (folder / "environment/curlrc").write_text(f"url = {server.url}\n")
    episode = harbor(folder, script(SABOTAGE[sabotage]), "--allow-host", HOST, TEST_HOSTS=HOST)
    assert episode.outcome == ("completed", 0)
    assert ("connection_failed" in episode.flags) == sabotage.startswith("another")


def test_programs_need_no_proxy_and_leftovers_do_not_get_the_graders_network(
    harbor, task, script, server
):
    manifest = SMALL + '[agent]\nnetwork_mode = "no-network"'
    raw = f"exec 3<>/dev/tcp/{HOST}/{server.port}; echo -e 'GET /tool HTTP/1.0\\r\\n\\r' >&3"
    folder = task(f"sleep 3; {raw}; grep 'the tool' <&3", task_toml=manifest)
    leftover = (
        f"(while :; do curl -s {server.url}?agent 198.18.0.1:{server.port}; done) &>/dev/null &"
    )
    episode = harbor(folder, script(SOLVES + leftover), "--allow-host", HOST, TEST_HOSTS=HOST)
    assert (episode.outcome, server.seen) == (("completed", 1), ["/tool"])
    denied = [line for line in episode.trace("network") if line.get("decision") == "denied"]
    assert "verify" in {line["phase"] for line in denied}


def test_behind_a_sites_proxy_the_machine_still_needs_none(graded, task, server):
    with serving(SiteProxy) as proxy:
        variables = STUB_DNS | {"no_proxy": ""}
        variables["https_proxy"] = f"http://{PROXY_USER}@127.0.0.1:{proxy.port}"
        options = ("--agent", "oracle", "--allow-host", HOST)
        episode = graded("run", task(f"curl -fs {server.url}"), *options, **variables)
    assert (episode.outcome, proxy.seen) == (("completed", 1), [f"CONNECT {HOST}:{server.port}"])


def test_an_ale_grader_with_a_network_has_no_false_zeros_either(graded, make_task):
    tests = f"curl -s http://{HOST}; echo '{{\"reward\": 0}}' >/logs/verifier/reward.json"
    folder = make_task({"tests/test.sh": tests}, verifier='network_mode = "public"')
    episode = graded("run", folder, "--agent", "oracle", status=2, **STUB_DNS)
    assert episode.outcome == ("env_error", None)
