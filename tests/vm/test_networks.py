"""Each phase's network, from inside real machines. Every server is the test's own, on loopback."""

import asyncio
import hashlib
import random
from functools import partial
from types import SimpleNamespace

import pytest

from appliance.vm import forwards
from guest_agent import wire
from tests.network.sites import PROXY_USER, Files, SiteProxy, serving
from tests.rig import Rig, shell
from tests.vm import mirror

DIRECT = {"no_proxy": "*"}
WITH_TOOLS = """
    FROM ale-base
    RUN apt-get update && apt-get install --yes --no-install-recommends git npm \\
        && rm -r /var/lib/apt/lists/* /etc/apt/sources.list*
"""
SCORES_ONE = "echo '{\"reward\": 1}' >/logs/verifier/reward.json"


@pytest.fixture
def lab(tmp_path):
    """A mirror, over HTTP and over HTTPS."""
    context, certificate = mirror.certify(tmp_path)
    files = partial(Files, directory=tmp_path / "mirror")
    with serving(files, mirror.ADDRESS) as plain, serving(files, mirror.ADDRESS, context) as secure:
        http, https = (
            f"http://{mirror.ADDRESS}:{plain.port}",
            f"https://{mirror.ADDRESS}:{secure.port}",
        )
        mirror.fill(tmp_path / "mirror", https)
        yield SimpleNamespace(http=http, https=https, certificate=str(certificate), seen=plain.seen)


def decisions(episode):
    made = [line for line in episode.trace("network") if line["kind"] == "connection"]
    return [(line["phase"], line["decision"]) for line in made]


@pytest.mark.parametrize(
    "is_behind_a_proxy", [False, True], ids=["direct", "behind a site's proxy"]
)
def test_apt_pip_npm_git_and_curl_work_through_the_proxy(
    ale, graded, make_task, script, lab, is_behind_a_proxy
):
    setup = f"""
        set -e
        echo 'deb [trusted=yes] {lab.http} ./' >/etc/apt/sources.list
        apt-get update && apt-get install --yes tide
    """
    agent = f"""
        set -e
        pip install -q --disable-pip-version-check --index-url {lab.https}/simple --target pip tide
        npm install --silent --no-audit --no-update-notifier --registry {lab.https}/npm tide
        git clone --quiet {lab.https}/git/.git git
        cat /opt/tide.txt pip/tide.txt node_modules/tide/tide.txt git/tide.txt
        curl --silent --fail {lab.http}/note.txt {lab.https}/note.txt
    """
    task = make_task(
        {"environment/Dockerfile": WITH_TOOLS, "environment/setup/setup.sh": setup},
        agent=f'network_mode = "allowlist"\nallowed_hosts = ["{mirror.ADDRESS}"]',
    )
    ale("image", "build", task)
    with serving(SiteProxy) as site:
        url = f"http://{PROXY_USER}@127.0.0.1:{site.port}"
        route = (
            {"http_proxy": url, "https_proxy": url, "no_proxy": ""} if is_behind_a_proxy else DIRECT
        )
        options = ("--agent", script(agent), "--allow-host", mirror.ADDRESS)
        episode = graded("run", task, *options, SSL_CERT_FILE=lab.certificate, **route)

    came = [line.removeprefix("from ") for line in episode.read("logs/agent.stdout").splitlines()]
    assert came == ["apt", "pip", "npm", "git", "curl", "curl"]
    assert set(decisions(episode)) == {("setup", "allowed"), ("agent", "allowed")}
    assert len(site.seen) == len(decisions(episode)) * is_behind_a_proxy
    assert episode.lock["policy"]["rules"]["network"]["lab_hosts"] == [mirror.ADDRESS]


def test_by_default_only_setup_has_a_network_and_its_daemons_lose_it(
    graded, make_task, script, lab
):
    setup = f"""
        curl --silent --fail {lab.http}/note.txt?setup || exit
        mkfifo -m 666 /tmp/go /tmp/went
        (read </tmp/go; curl --silent {lab.http}/note.txt?daemon >/tmp/went) &>/dev/null &
    """
    agent = f"echo >/tmp/go; cat /tmp/went; curl --silent {lab.http}/note.txt?agent"
    grader = f"! curl --proxy 127.0.0.1:742 {lab.http}/note.txt?verify && {SCORES_ONE}"
    task = make_task({"environment/setup/setup.sh": setup, "tests/test.sh": grader}, mode="shared")
    episode = graded(
        "run", task, "--agent", script(agent), "--allow-host", mirror.ADDRESS, **DIRECT
    )

    assert (episode.outcome, lab.seen) == (("completed", 1), ["/note.txt?setup"])
    assert episode.read("logs/agent.stdout").count("this phase has no network") == 2
    assert decisions(episode) == [("setup", "allowed"), ("agent", "denied"), ("agent", "denied")]
    modes = {phase: network["mode"] for phase, network in episode.lock["networks"].items()}
    assert modes == {"setup": "public", "agent": "no-network", "verify": "no-network"}


def test_public_does_not_reach_the_host(graded, make_task, script, lab):
    agent = f"curl --silent --noproxy '' {lab.http}/note.txt"
    task = make_task(agent='network_mode = "public"')
    episode = graded("run", task, "--agent", script(agent), **DIRECT)
    assert "--allow-host" in episode.read("logs/agent.stdout")
    assert (lab.seen, episode.lock["resources"]["network_mode"]) == ([], "open")


def test_what_an_agent_left_running_cannot_use_a_shared_graders_network(
    graded, make_task, script, lab
):
    agent = f"""
        mkfifo /tmp/go /tmp/went
        (read </tmp/go; curl --silent {lab.http}/note.txt?agent >/tmp/went) &>/dev/null &
    """
    grader = f"""
        echo >/tmp/go; grep 'not yours' /tmp/went &&
            curl --silent --fail {lab.http}/note.txt?verify && {SCORES_ONE}
    """
    task = make_task({"tests/test.sh": grader}, mode="shared", verifier='network_mode = "public"')
    episode = graded(
        "run", task, "--agent", script(agent), "--allow-host", mirror.ADDRESS, **DIRECT
    )
    assert (episode.outcome, lab.seen) == (("completed", 1), ["/note.txt?verify"])


def test_a_policy_can_refuse_a_tasks_network(ale, make_task, policy):
    closed = policy(agent_modes='["no-network"]')
    run = ("run", make_task(agent='network_mode = "public"'), "--agent", "nop", "--policy", closed)
    assert "agent.network_mode is public" in ale(*run, status=3).stderr


FLOOD = """python3 - <<'END'
import hashlib, socket, threading
idle = [socket.create_connection(("127.0.0.1", 741)) for _ in range({idle})]
for each in idle[:100]:
    each.close()
talker = socket.create_connection(("127.0.0.1", 741))
talker.sendall(b"go")
print(hashlib.file_digest(talker.makefile("rb"), "sha256").hexdigest())
END"""


async def test_connections_past_the_limit_wait_and_stalled_ones_hold_up_no_other(warm_state):
    data, most, open_now = random.Random(1).randbytes(5 << 20), 0, 0

    async def handle(pipe):
        nonlocal most, open_now
        most = max(most, open_now := open_now + 1)
        try:
            await pipe.write(data if await pipe.read() else b"")
        finally:
            open_now -= 1

    async def stall(pipe):
        await pipe.write(bytes(1 << 28))

    async with (
        Rig.open(warm_state) as rig,
        rig.machine() as machine,
        forwards.listen(machine.channel, 741, handle),
        forwards.listen(machine.channel, 742, stall),
        asyncio.timeout(200),
    ):
        script = "exec 7</dev/tcp/127.0.0.1/742\n" + FLOOD.format(idle=wire.MAX_STREAMS + 50)
        _, output = await shell(machine, script)
    assert output == hashlib.sha256(data).hexdigest()
    assert wire.MAX_STREAMS - 110 < most <= wire.MAX_STREAMS
