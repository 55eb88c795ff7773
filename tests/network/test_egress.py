"""The proxy's decisions. Names resolve by a stub, and every connection is made to loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from appliance.network import reach
from appliance.network.dialing import Dialer, open_socket
from appliance.network.egress import Egress
from appliance.network.reach import Reach, is_public
from appliance.records.events import NETWORK, EventLog
from appliance.taskspec.hosts import HostList, HostPattern
from appliance.taskspec.model import Network
from tests.network.conftest import lines, listening
from tests.network.sites import PROXY_USER, Echo, SiteProxy, serving

PUBLIC = "93.184.215.14"
DNS = {
    "example.org": [PUBLIC],
    "files.example.org": [PUBLIC],
    "mirror.lab": ["10.1.2.3"],
    "metadata.example.org": ["169.254.169.254"],
    "mixed.example.org": ["127.0.0.1", PUBLIC],
    "2130706433": ["127.0.0.1"],
}


@pytest.fixture
def origin():
    with serving(Echo) as server:
        yield server


@pytest.fixture
def proxy(events, origin, tmp_path):
    @asynccontextmanager
    async def start(mode="public", allowed=(), lab=(), token=None, by_name=False, log=events):
        running = SimpleNamespace(resolved=[], dialled=[], log=lambda: lines(tmp_path / NETWORK))

        async def resolve(name):
            running.resolved.append(name)
            if name not in DNS:
                raise socket.gaierror("no such name")
            return list(map(ip_address, DNS[name]))

        async def connect(address, port, tls):
            running.dialled.append(address)
            return await open_socket("127.0.0.1", port)

        async def send(request):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request.replace("PORT", str(origin.port)).encode())
            writer.write_eof()
            answer = await asyncio.wait_for(reader.read(), 20)
            writer.close()
            return answer.decode()

        running.send = send
        running.get = lambda host, more="": send(get(host, more))
        running.tunnel = lambda host: send(
            f"CONNECT {host}:PORT HTTP/1.1\r\nHost: x\r\n\r\nGET /inside HTTP/1.0\r\n\r\n"
        )
        dialer = Dialer(Reach(Network(mode, allowed), HostList(lab), resolve), by_name, connect)
        async with listening(Egress(dialer, log.network, token).serve) as port:
            yield running

    return start


def get(host, more=""):
    return f"GET http://{host}:PORT/a?b=1 HTTP/1.1\r\nHost: elsewhere\r\n{more}\r\n"


def status(answer):
    return int(answer.split()[1])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.169.254", "168.63.129.16", "192.0.0.192", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::a00:1"),
    ],
)
def test_what_is_not_the_internet_is_not_public(address):
    assert not is_public(ip_address(address))


def test_the_hosts_own_public_address_is_not_public(monkeypatch):
    spellings = [ip_address(each) for each in (PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}")]
    assert all(map(is_public, [*spellings, ip_address("2606:4700::1111")]))
    assert ip_address("127.0.0.1") in reach.own_addresses()
    monkeypatch.setattr(reach, "own_addresses", lambda: {ip_address(PUBLIC)})
    assert not any(map(is_public, spellings))


@pytest.mark.parametrize(
    ("entry", "covered", "not_covered"),
    [
        (" Example.ORG. ", "example.org", "files.example.org"),
        ("*.example.org", "a.b.example.org", "badexample.org"),
        ("*.example.org", "a.example.org", "example.org"),
        ("bücher.example", "xn--bcher-kva.example", "bucher.example"),
        ("10.0.0.0/8", ip_address("10.9.9.9"), ip_address("::1")),
        ("[fd00::1]:443", ip_address("fd00::1"), ip_address("fd00::2")),
    ],
)
def test_what_an_entry_covers(entry, covered, not_covered):
    pattern = HostPattern.parse(entry)
    assert pattern.covers(covered, 443)
    assert not pattern.covers(not_covered, 443)


@pytest.mark.parametrize("entry", ["", "*", "https://example.org", "example.org/a", "10.0.0.1/8"])
def test_an_entry_that_is_no_host_is_refused(entry):
    with pytest.raises(ValueError, match="is not a host"):
        HostPattern.parse(entry)


async def test_public_reaches_the_internet_and_logs_each_connection(proxy, origin):
    async with proxy() as running:
        assert '"/a?b=1"' in await running.get("Example.org.", "Proxy-Connection: keep-alive\r\n")
        assert '"/inside"' in await running.tunnel("example.org")
    assert origin.seen[0]["headers"] == {
        "Host": f"example.org:{origin.port}",
        "Connection": "close",
    }
    opened, closed, *_ = log = running.log()
    assert [line["kind"] for line in log] == ["connection", "connection_closed"] * 2
    assert (opened["host"], opened["address"], opened["decision"]) == (
        "example.org",
        PUBLIC,
        "allowed",
    )
    assert closed["connection"] == opened["connection"]
    assert closed["received_bytes"] > closed["sent_bytes"] > 0


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "[::1]", "[::ffff:7f00:1]", "2130706433", "mirror.lab", "metadata.example.org"],
)
async def test_public_never_reaches_the_host_or_a_private_address(proxy, host):
    async with proxy() as running:
        assert status(await running.get(host)) == status(await running.tunnel(host)) == 403
    assert running.dialled == []
    assert [line["decision"] for line in running.log()] == ["denied", "denied"]


async def test_only_the_address_that_was_checked_is_dialled(proxy):
    async with proxy() as running:
        assert status(await running.tunnel("mixed.example.org")) == 200
    assert (running.resolved, running.dialled) == (["mixed.example.org"], [PUBLIC])


async def test_a_closed_or_unlisted_name_is_not_even_looked_up(proxy):
    async with proxy("no-network", lab=["mirror.lab"]) as closed:
        assert "no network" in await closed.get("mirror.lab")
    async with proxy("allowlist", ("*.example.org",), lab=["mirror.lab"]) as listed:
        for host in ("example.org", "mirror.lab", PUBLIC):
            assert "allowed_hosts" in await listed.tunnel(host)
        assert closed.resolved + listed.resolved == []
        assert status(await listed.tunnel("files.example.org")) == 200


async def test_a_task_cannot_list_its_way_to_a_private_host_but_the_operator_can(proxy, origin):
    for lab, expected in [
        ([], 403),
        (["mirror.lab:1"], 403),
        ([f"mirror.lab:{origin.port}"], 200),
        (["10.1.0.0/16"], 200),
    ]:
        async with proxy("allowlist", ("mirror.lab",), lab) as running:
            assert status(await running.get("mirror.lab")) == expected


async def test_each_request_of_a_connection_is_decided_by_itself(proxy, origin):
    post = get("example.org", "Content-Length: 2\r\n").replace("GET", "POST") + "hi"
    async with proxy() as running:
        answers = await running.send(post + get("example.org") + get("127.0.0.1"))
    assert (answers.count("HTTP/1.1 200"), answers.count("HTTP/1.1 403")) == (2, 1)
    assert [seen["body"] for seen in origin.seen] == ["hi", ""]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("\x16\x03\x01 nonsense\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: example.org\r\n\r\n", 400),
        ("GET ftp://example.org/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        ("CONNECT example.org:99999 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (get("a" * 300), 400),
        (get("unknown.example"), 502),
    ],
    ids=["not HTTP", "no URL", "ftp", "bad port", "bad name", "no such name"],
)
async def test_a_bad_request_gets_an_answer(proxy, request_, expected):
    async with proxy() as running:
        assert status(await running.send(request_)) == expected
    assert running.dialled == []


async def test_a_proxy_with_a_token_serves_only_its_holder(proxy):
    async with proxy(token="secret") as running:
        assert status(await running.get("example.org")) == 407
        holder = "Proxy-Authorization: Basic YWxlOnNlY3JldA==\r\n"
        assert "YWxl" not in (answer := await running.get("example.org", holder))
        assert status(answer) == 200


async def test_nothing_is_allowed_that_a_phase_cannot_log(proxy, tmp_path):
    log = EventLog(tmp_path, "episode", lambda _: None, 100)
    for _phase in ("agent", "verify"):
        async with proxy(log=log) as running:
            assert [status(await running.get("example.org")) for _ in range(2)] == [200, 403]


async def test_a_sites_proxy_gets_checked_addresses_unless_it_is_trusted(
    proxy, origin, monkeypatch
):
    with serving(SiteProxy) as site:
        for name in ("HTTP_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://{PROXY_USER}@127.0.0.1:{site.port}")
        async with proxy() as running:
            assert status(await running.get("example.org")) == 200
            assert status(await running.get("mirror.lab")) == 403
            assert "trust_site_proxy" in await running.get("unknown.example")
        async with proxy(by_name=True) as running:
            assert status(await running.get("unknown.example")) == 200
            assert '"/inside"' in await running.tunnel("example.org")
            assert status(await running.get("mirror.lab")) == 403
    asked = [f"CONNECT {PUBLIC}", "GET unknown.example", "CONNECT example.org"]
    assert site.seen == [f"{each}:{origin.port}" for each in asked]
