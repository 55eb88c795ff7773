"""The host's parsers, fed what a guest with a compromised kernel could send."""

import asyncio
import json
import socket
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance import limits
from appliance.errors import GuestError
from appliance.vm.archive import Receiver
from appliance.vm.channel import Channel
from guest_agent.wire import MAX_PAYLOAD, Decoder, Frame, Kind

FRAMES = st.builds(Frame, st.sampled_from(Kind), st.integers(0, 2**32 - 1), st.binary(max_size=40))
NAMES = st.sampled_from(["out", "a", "b", "..", ".", "", "\0", "\udcff", "é", "n" * 300])


def entry(path, kind="file", content=b"", rule=0):
    header = {"rule": rule, "path": path, "kind": kind, "mode": 0o644, "size": len(content)}
    return json.dumps(header).encode() + b"\n" + content


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@given(st.lists(FRAMES), st.integers(1, 50))
def test_frames_survive_any_split(frames, size):
    decoder, data = Decoder(), b"".join(map(bytes, frames))
    assert [frame for piece in pieces(data, size) for frame in decoder.feed(piece)] == frames


@asynccontextmanager
async def channel_that_receives(data):
    ours, theirs = socket.socketpair()
    channel = Channel(*await asyncio.open_unix_connection(sock=ours), patience=0.2)
    _, guest = await asyncio.open_unix_connection(sock=theirs)
    with channel.start("run") as job:
        guest.write(data)
        yield channel, job
    guest.transport.abort()
    await channel.close()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xff" * 9, "not a valid Kind"),
        (b"\x05\0\0\0\x01\xff\xff\xff\xff", "over the limit"),
        (bytes(Frame(Kind.START, 1)), "only the host sends START"),
        (bytes(Frame(Kind.END, 1, b"[" * 9999)), "malformed result"),
        (b"", "did not answer"),
    ],
    ids=["garbage", "huge frame", "wrong direction", "bad result", "silence"],
)
async def test_a_broken_channel_is_the_guests_fault(data, message):
    async with channel_that_receives(data) as (_, job):
        with pytest.raises(GuestError, match=message):
            await anext(aiter(job))


async def test_a_guest_that_ignores_its_credit_is_cut_off():
    flood = bytes(Frame(Kind.STDOUT, 1, bytes(MAX_PAYLOAD))) * 100
    async with channel_that_receives(flood) as (channel, job), asyncio.timeout(30):
        while not channel.fault:
            await asyncio.sleep(0.01)
        assert "more than it had credit for" in str(channel.fault)
        assert job.unacknowledged < len(flood) / 4


@given(
    st.lists(
        st.tuples(st.lists(NAMES, max_size=4), st.sampled_from(["file", "directory", "other"]))
    ),
    st.integers(1, 200),
)
def test_an_archive_makes_only_what_it_lists_and_only_inside_its_folder(entries, size):
    data = b"".join(entry("/".join(["/out", *names]), kind, b"x\n") for names, kind in entries)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "a/b/c/artifacts")
        with suppress(GuestError), Receiver(folder, ["/out"], 1000) as receiver:
            for piece in pieces(data, size):
                receiver.feed(piece)
        stored = {path: path.read_bytes() for path in Path(scratch).rglob("*") if path.is_file()}
        assert stored == {
            folder / e.stored_path: b"x\n" for e in receiver.entries if e.kind == "file"
        }
        assert all(path.resolve().is_relative_to(folder / "0") for path in stored)


@pytest.mark.parametrize("path", ["/opt/ale/tests/test.sh", "/out/../etc", "out/a", "/", "/outer"])
def test_a_file_that_was_not_asked_for_is_refused(tmp_path, path):
    Receiver(tmp_path, ["/out"], 1000).feed(entry("/out/a"))
    with pytest.raises(GuestError, match="not asked for"):
        Receiver(tmp_path, ["/out"], 1000).feed(entry(path))


def test_an_archive_stops_at_its_limits(tmp_path):
    receiver = Receiver(tmp_path, ["/out"], 1000)
    receiver.feed(entry("/out" + "/d" * limits.TREE_DEPTH))
    assert (receiver.entries, len(receiver.skipped)) == ([], 1)
    receiver.feed(entry("/out/link", "other") * limits.TREE_ENTRIES)
    assert (receiver.limit_reached, len(receiver.skipped)) == ("more than 100000 entries", 100)
    with pytest.raises(GuestError, match="endless header"):
        Receiver(tmp_path, ["/out"], 1000).feed(b" " * limits.MIB)
