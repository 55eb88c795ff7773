"""What a wider policy grants, and who may do what on a shared host."""

import grp
import json
import os
import shutil
import socketserver
import threading
from contextlib import contextmanager

import pytest

from appliance.errors import RefusedError
from appliance.policy import caps
from appliance.runs import remote
from appliance.runs.overview import Overview

NOBODY, WATCHERS, STEERERS = 65534, "games", "users"


def test_a_forward_reaches_its_one_host_from_a_machine_with_no_network(
    graded, make_task, script, policy
):
    class Licence(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"42")

    with socketserver.TCPServer(("127.0.0.1", 0), Licence) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        granted = policy(
            forwards=f'[{{port = 27000, to = "127.0.0.1:{server.server_address[1]}"}}]'
        )
        agent = script("cat </dev/tcp/127.0.0.1/27000 >answer.txt")
        episode = graded("run", make_task(), "--agent", agent, "--policy", granted)
    assert episode.outcome == ("completed", 1)


@pytest.mark.slow
def test_an_agent_with_sudo_is_contained_and_cannot_write_its_verdict(
    graded, make_task, script, policy
):
    dockerfile = "FROM ale-base\nRUN apt-get update -qq && apt-get install -qq sudo"
    task = make_task({"environment/Dockerfile": dockerfile}, mode="shared", agent="sudo = true")
    forger = """
        sudo id -u; sudo mount -t tmpfs x /mnt || echo contained; sudo mkdir -p /logs/verifier
        echo '{"reward": 1}' >/tmp/win
        sudo sh -c 'while :; do cp /tmp/win /logs/verifier/reward.json; done' &>/dev/null &
    """
    episode = graded("run", task, "--agent", script(forger), "--policy", policy(root='["ale"]'))
    assert episode.read("logs/agent.stdout") == "0\ncontained\n"
    assert episode.outcome == ("completed", 0)


def test_what_a_revoked_key_signed_no_longer_verifies(ale, private_state, graded, make_task):
    ale.state = private_state.root
    episode, key = graded("run", make_task(), "--agent", "nop"), ale.json("key", "show")
    ale("key", "revoke", key["id"])
    for options in ((), ("--key", key["hex"])):
        assert "revoked" in ale("lock", "verify", episode.folder, *options, status=1).stdout


@contextmanager
def member_of(*groups):
    before = os.getgroups()
    os.setgroups([grp.getgrnam(name).gr_gid for name in groups])
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")
def test_watchers_watch_steerers_steer_and_neither_reads_the_key(
    ale, private_state, detached, make_task, script, tmp_path
):
    groups = f'watch_group = "{WATCHERS}"\nsteer_group = "{STEERERS}"'
    (site := tmp_path / "site.toml").write_text(f"format = 1\n[operators]\n{groups}")
    ale.state, ale.cwd = private_state.root, private_state.root / "lab"
    ale.cwd.mkdir()
    run = detached(make_task(), "--agent", script("sleep 600"), **{caps.VARIABLE: str(site)})
    episode = run.episode_in("agent").id
    with member_of(), pytest.raises(PermissionError):
        list(run.folder.iterdir())
    with member_of(WATCHERS):
        (overview := Overview(run.folder.parent)).refresh()
        assert [each.id for each in overview.live[run.folder.name].episodes] == [episode]
        with pytest.raises(RefusedError, match=f"only the group {STEERERS} may steer"):
            remote.steer(run.folder, "pause", episode)
    with member_of(WATCHERS, STEERERS):
        remote.steer(run.folder, "pause", episode)
        with pytest.raises(PermissionError):
            shutil.copy(private_state.keys / "signing.pem", os.devnull)
    log = map(json.loads, (private_state.root / "operators.jsonl").read_text().splitlines())
    pauses = [(line["account"], line["allowed"]) for line in log if line["action"] == "pause"]
    assert pauses == [("nobody", False), ("nobody", True)]
