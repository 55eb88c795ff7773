"""Policies, the site's caps on them, and revoked keys."""

import json
import os
import pwd

import pytest

from appliance.errors import HostError
from appliance.policy import caps
from appliance.policy.model import load_policy

SITE = """\
format = 1
machine = {max_memory_mb = 512}
network = {setup = "no-network", agent_modes = ["no-network"], lab_hosts = ["mirror.lab:3142"]}
verification = {allow_tampering = false}
[flags]
allow_emulation = false
stand_ins = false
own_harnesses = false
env = ["GIVEN"]
model_servers = []
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (path := tmp_path / "site.toml").write_text(SITE)
    monkeypatch.setenv(caps.VARIABLE, str(path))
    return path


@pytest.mark.parametrize(
    ("tables", "policy", "key"),
    [
        ({"mode": "shared"}, "strict", "verification.modes"),
        ({"agent": 'network_mode = "public"'}, "strict", "network.agent_modes"),
        ({"agent": "timeout_sec = 90000"}, "strict", "time.max_agent_sec"),
        ({"agent": "sudo = true"}, "default", "agent.root"),
        ({"environment": "cpus = 9"}, "default", "machine.max_cpus"),
    ],
)
def test_a_task_that_asks_for_more_is_refused_by_key(ale, make_task, tables, policy, key):
    dry_run = ("run", make_task(**tables), "--agent", "nop", "--dry-run", "--policy")
    assert key in ale(*dry_run, policy, status=3).stderr
    ale(*dry_run, "compatible")


def test_a_site_only_narrows(site):
    rules = load_policy("compatible").rules
    assert (rules.machine.max_memory_mb, rules.machine.max_cpus) == (512, 64)
    assert (rules.network.setup, rules.network.agent_modes) == ("no-network", ["no-network"])
    assert (rules.network.lab_hosts, rules.verification.allow_tampering) == ([], False)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ([], "over machine.max_memory_mb (512), as capped by"),
        (["--allow-emulation"], "flags.allow_emulation"),
        (["--allow-host", "other.lab"], "network.lab_hosts"),
        (["--env", "HOME"], "flags.env"),
        (["--agent", "mine:Harness"], "flags.own_harnesses"),
    ],
)
def test_a_site_caps_flags(ale, site, make_task, options, why):
    assert why in ale("run", make_task(), "--agent", "nop", *options, status=3).stderr


def test_a_mistake_in_a_site_file_stops_every_run(ale, site, make_task):
    site.write_text("format = 1\n[machine]\nmax_cpu = 1")
    assert "max_cpu" in ale("run", make_task(), "--agent", "nop", status=3).stderr


def test_a_site_file_that_others_can_write_is_refused(site, monkeypatch):
    monkeypatch.setattr(caps, "FILE", site)
    site.chmod(0o666)
    with pytest.raises(HostError, match="writable by nobody else"):
        load_policy()


def test_a_revoked_key_is_replaced_logged_and_never_trusted_again(ale, state_dir):
    old = ale.json("key", "show")
    ale("key", "revoke", old["id"][:12])
    assert ale.json("key", "show")["id"] != old["id"]
    assert "revoked" in ale("key", "trust", old["hex"], status=3).stderr
    first = json.loads((state_dir / "operators.jsonl").read_text().splitlines()[0])
    assert (first["arguments"][0], first["account"]) == (
        "revoke",
        pwd.getpwuid(os.getuid()).pw_name,
    )
