"""Damaged input for the three parsers that strangers can reach, with little memory to spare."""

import asyncio
import io
import json
import resource
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pyrage
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance import limits
from appliance.errors import AleError
from appliance.reports.bundles.unpacking import unpack
from appliance.vm.archive import Receiver
from guest_agent.wire import Frame, Kind
from tests.unit.test_hostile_guest import channel_that_receives, entry

SPARE_BYTES = 384 * limits.MIB
IDENTITY = pyrage.x25519.Identity.generate()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=4,
)


@pytest.fixture(autouse=True)
def memory_cap():
    before = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, before[1]))
    with pytest.raises(MemoryError):
        bytearray(2 * SPARE_BYTES)
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@st.composite
def damaged(draw, wholes):
    data = bytearray(draw(wholes))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    return bytes(data)


def objects(*keys):
    return st.dictionaries(st.sampled_from(keys), VALUES).map(json.dumps).map(str.encode)


PAYLOADS = st.binary(max_size=12) | objects("code", "error", "value", "listener")
FRAMES = st.builds(Frame, st.sampled_from(Kind), st.integers(0, 4), PAYLOADS).map(bytes)


@settings(max_examples=300)
@given(damaged(st.lists(FRAMES, max_size=6).map(b"".join)))
def test_the_channel_delivers_no_more_than_it_got_or_blames_the_guest(data):
    async def receive():
        received = 0
        async with channel_that_receives(data + b"\xff" * 9) as (_, job), asyncio.timeout(20):
            with suppress(AleError):
                async for frame in job:
                    received += len(frame.payload)
        return received

    assert asyncio.run(receive()) <= len(data)


HEADERS = st.fixed_dictionaries(
    {
        "rule": st.integers(0, 1) | VALUES,
        "path": st.text("/.*a\0", max_size=8).map("/out{}".format),
        "kind": st.sampled_from(["file", "directory", "other"]),
        "mode": st.just(0o644),
        "size": st.integers(0, 3) | st.integers(),
    }
).map(lambda header: json.dumps(header).encode() + b"\n")
ENTRIES = HEADERS | st.sampled_from([entry("/out/a", content=b"abc"), entry("/out/a/a")])


@settings(max_examples=300)
@given(damaged(st.lists(ENTRIES, max_size=5).map(b"".join)))
def test_artifacts_stay_within_their_folder_and_their_size(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "a/b/artifacts")
        with suppress(AleError), Receiver(folder, ["/out", "/out*"], 5) as receiver:
            receiver.feed(data)
        files = [path for path in Path(scratch).rglob("*") if not path.is_dir()]
        assert all(path.is_relative_to(folder) and not path.is_symlink() for path in files)
        assert sum(path.stat().st_size for path in files) <= 5


def tar_of(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, content, headers in members:
            member = tarfile.TarInfo(name)
            member.size, member.pax_headers = len(content), headers
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue().rstrip(b"\0").ljust(len(members) * 512, b"\0") + bytes(1024)


MEMBERS = st.tuples(
    st.sampled_from(["run_manifest.json", "episodes/a/lock.json", "episodes/a/trajectory.json"]),
    objects("manifest_version", "episodes", "task", "agent"),
    st.dictionaries(
        st.sampled_from(["size", "path", "GNU.sparse.map", "GNU.sparse.size", "hdrcharset"]),
        st.integers().map(str) | st.text("0,/a", max_size=6),
        max_size=2,
    ),
)


@settings(max_examples=300)
@given(damaged(damaged(st.lists(MEMBERS, max_size=3).map(tar_of)).map(zstandard.compress)))
def test_a_bundle_is_read_or_rejected(data):
    with tempfile.NamedTemporaryFile() as file, suppress(AleError):
        Path(file.name).write_bytes(data)
        assert len(unpack(Path(file.name), IDENTITY).hashes) <= 3
