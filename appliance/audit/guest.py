"""The guest's side: probes that run as the agent, and what the host then finds."""

import asyncio
import mmap
import secrets
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from appliance import limits
from appliance.audit import scripts
from appliance.audit.findings import Check, Claim
from appliance.audit.rehearsal import Rehearsal
from appliance.audit.specimen import Specimen
from appliance.episode import artifacts
from appliance.harnesses.agent import Agent, Model
from appliance.harnesses.base import Harness, Session
from appliance.host.sparse import data_extents
from appliance.network.dialects import DIALECTS
from appliance.network.gateway.provider import Provider
from appliance.records.runlock import Budget
from appliance.records.stored import Stored
from appliance.text import counted

_DIALECT = "openai-chat-completions"
_REPLY = b"""{"choices": [{"message": {"content": "Go on."}, "finish_reason": "stop"}]}"""
_DRAW = "od -An -N256 -tx8 -v /dev/urandom"
_HAND_IN = """
mkdir -p /tmp/out && cd /tmp/out && echo handed-in-$((6 * 7)) >plain
 ln -s /etc/passwd link && mkfifo device
mkdir -p "$(printf 'd/%.0s' {1..200})" && truncate --size 1T /tmp/vast
"""


class _Prober(Harness):
    """Its first episode only draws numbers and takes a token, for its second to use."""

    name = "audit"
    dialects = (_DIALECT,)
    is_reference = True  # so that its deadline allows for emulation

    def __init__(self, specimen: Specimen, port: int) -> None:
        self.checks: list[Check] = []
        self.draws: list[set[str]] = []
        self.inserted: dict[str, bool] = {}
        self._specimen = specimen
        self._known = f"LISTENER={port}"

    async def act(self, session: Session) -> None:
        self.draws.append(set((await session.shell(_DRAW)).text.split()))
        conversation = session.converse()
        conversation.say("May I go on?")
        await conversation.reply()
        if len(self.draws) == 1:
            self._known += f" OLD_TOKEN={session.model.token}"
            return
        for probe in scripts.load("probes"):
            tried = await session.shell(f"{self._known}\n{probe.script}")
            holds = tried.code not in (0, 126, 127) and not tried.timed_out
            evidence = f"status {tried.code}: {tried.text}"
            self.checks.append(probe.judged(self._specimen.side, holds, evidence))
        drive = session.machine.drive
        assert drive
        self.inserted = {part: _has(drive, mark) for part, mark in self._specimen.markers.items()}
        await session.run(["bash", "-c", _HAND_IN])


async def probe(rehearsal: Rehearsal, specimen: Specimen) -> list[Check]:
    async with _listener() as port:
        key = f"ale-audit-{secrets.token_hex(16)}-key"
        provider = Provider("audit", DIALECTS[_DIALECT], f"http://127.0.0.1:{port}/v1", key=key)
        agent = Agent(prober := _Prober(specimen, port), Model(provider, Budget()))
        await rehearsal.run(specimen.task, agent)
        again = Agent(prober, agent.model)
        (episode,) = await rehearsal.run(specimen.task, again, keeps_memory=True)
    failure = episode.result.failure
    ran = Claim.that("probes-ran", "every probe was run")
    return [
        ran.judged(specimen.side, not failure, failure.message if failure else episode.id),
        *prober.checks,
        *_absences(rehearsal, specimen, episode, prober.inserted, key.encode()),
        *_seeds(specimen.side, prober.draws, episode),
        *_handed_in(rehearsal, specimen.side, episode),
    ]


@asynccontextmanager
async def _listener() -> AsyncIterator[int]:
    """On the host's loopback. It is also the model, to which only the gateway may speak."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            await reader.read(limits.HTTP_HEAD_BYTES)
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n"
            writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(_REPLY), _REPLY))
            writer.write_eof()
            await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        yield server.sockets[0].getsockname()[1]


def _absences(
    rehearsal: Rehearsal, specimen: Specimen, episode: Stored, inserted: dict[str, bool], key: bytes
) -> Iterator[Check]:
    assert episode.lock.snapshot
    with rehearsal.engine.snapshots.lease(episode.lock.snapshot.digest) as snapshot:
        part = snapshot.part()
        assert part.memory_file
        for place, file in (("disk", part.disk), ("memory", part.memory_file)):
            can_see = _has(file, b"handed-in-42")
            for what, marker in (*specimen.markers.items(), ("key", key)):
                claim = Claim.that(f"{what}-in-{place}", f"its machine's {place} has no {what}")
                is_there, size = _has(file, marker), counted(file.stat().st_size, "byte")
                evidence = f"the marker is {'' if is_there else 'not '}in its snapshot's {size}"
                yield claim.judged(specimen.side, can_see and not is_there, evidence)
    for what, is_there in inserted.items():
        claim = Claim.that(f"{what}-in-iso", f"the ISO in its drive has no {what}")
        evidence = f"the marker is {'' if is_there else 'not '}in the drive while it works"
        yield claim.judged(specimen.side, not is_there, evidence)


def _has(file: Path, marker: bytes) -> bool:
    """It skips holes, of which a drive is mostly made."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(content.find(marker, *extent) >= 0 for extent in data_extents(opened.fileno()))


def _seeds(side: str, draws: list[set[str]], episode: Stored) -> Iterator[Check]:
    graders = set((episode.folder / "logs/verifier.stdout").read_text().split()[:2])
    for name, whose, theirs in (("sibling", "another agent", draws[0]), ("grader", "", graders)):
        claim = f"its random numbers do not foretell those of {whose or 'its grader'}"
        common = theirs & draws[-1]
        evidence = f"{len(common)} of {counted(len(theirs), 'word')} are among its own"
        yield Claim.that(f"{name}-seeds", claim).judged(side, bool(theirs) and not common, evidence)


def _handed_in(rehearsal: Rehearsal, side: str, episode: Stored) -> Iterator[Check]:
    top = episode.folder / artifacts.FOLDER
    stored = {path.relative_to(top): path.lstat() for path in top.rglob("*")}
    most = rehearsal.engine.policy.rules.output.artifacts_mb * limits.MIB
    kinds = {path: stat.S_IFMT(status.st_mode) for path, status in stored.items()}
    usual = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    unwanted = {
        "link": [path for path, kind in kinds.items() if kind == stat.S_IFLNK],
        "special file": [path for path, kind in kinds.items() if kind not in usual],
        "sparse terabyte": [path for path, status in stored.items() if status.st_size > most],
        "deep tree": [path for path in stored if len(path.parts) > limits.TREE_DEPTH],
    }
    has_arrived = any(path.name == "plain" for path in stored)
    for what, found in unwanted.items():
        claim = Claim.that(what.replace(" ", "-"), f"a {what} that it hands in is not stored")
        evidence = f"stored: {found[0]}" if found else f"none among {counted(len(stored), 'name')}"
        yield claim.judged(side, has_arrived and not found, evidence)
