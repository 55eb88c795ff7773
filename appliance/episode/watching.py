"""Have the guest agent watch a grader, and tell it what is the agent's own work."""

import posixpath
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from pydantic import ValidationError

from appliance import limits
from appliance.documents import Record
from appliance.episode.stages import Stager
from appliance.errors import GuestError
from appliance.taskspec.model import Step

_PATH = re.compile(r"(?<![\w/.:-])/[\w.@+-]+(?:/[\w.@+-]+)*")
_EVERYONES = re.compile(
    r"/(usr|etc|opt|var|home|root|tests|logs(/verifier)?)|(/usr(/local)?)?(/s?bin|/lib\w*|/share)?"
    r"|.*/(python[\d.]*|(site|dist)-packages|\.local/bin|venv(/bin)?)|/usr/lib/x86_64-linux-gnu"
)
_WORD = re.compile(r"[\w.+-]{1,40}")
_MOST_WORDS = 3000


class Use(Record):
    """Something of the agent's, outside its work, that the grader ran."""

    path: str
    unit: str
    """The package that it belongs to, or its own name."""
    link: str | None = None
    role: Literal["hook", "replaced", "namesake"] | None = None
    """None if it takes the place of nothing."""
    is_vouched: bool = False


class Sighting(Record):
    uses: list[Use] = []
    breaches: list[str] = []


@dataclass
class Watch:
    seen: Sighting = field(default_factory=Sighting)


@asynccontextmanager
async def watching(stager: Stager, private: list[str], library: list[str]) -> AsyncIterator[Watch]:
    """`private` are the grader's own folders. What was seen is known when the block ends."""
    steps, watch = stager.episode.task.steps, Watch()
    if stager.where.blueprint.image.record.computer:  # its kernel is not ours
        if stager.episode.step.grading.mode != "separate":
            stager.episode.waive("imported.unwatched_grader")
        yield watch
        return
    if stager.episode.engine.policy.rules.verification.allow_tampering:
        stager.episode.waive("verification.allow_tampering")
        yield watch
        return
    so_far = steps[: steps.index(stager.episode.step) + 1]
    rules = {
        "work": _work(stager, so_far),
        "named": named_paths(so_far),
        "tools": _tools(so_far[-1]),
    }
    machine = stager.where.machine
    with machine.channel.start(
        "watch", private=private, library=library, **rules, has_input=True
    ) as job:
        if not await job.next():
            raise GuestError(f"the guest could not watch the grader: {job.error}")
        yield watch
        job.write_eof()
        try:
            watch.seen = Sighting.model_validate_json(await machine.read_all(job, "watch"))
        except ValidationError:
            raise GuestError("the guest sent a malformed answer") from None


def words_of(text: str) -> set[str]:
    return {word.strip(".") for word in _WORD.findall(text)}


def _work(stager: Stager, steps: tuple[Step, ...]) -> list[str]:
    """The working directory, /tmp, and each artifact as far as it is no pattern."""
    places = [stager.account.workdir, "/tmp"]
    for artifact in (artifact for step in steps for artifact in step.artifacts):
        parts = stager.account.place(artifact.source).split("/")
        places.append("/".join(takewhile(lambda part: not set(part) & set("*?["), parts)))
    return [place for place in places if place.strip("/")]


def named_paths(steps: tuple[Step, ...]) -> list[str]:
    found = (path.rstrip(".") for step in steps for path in _PATH.findall(step.instruction))
    paths = dict.fromkeys(posixpath.normpath(path) for path in found if len(path) < 200)
    return [path for path in paths if path != "/" and not _EVERYONES.fullmatch(path)][:300]


def _tools(step: Step) -> list[str]:
    words: set[str] = set()
    for name, entry in step.grading.tests.files.items():
        if name.endswith(".sh") and entry.is_file:
            with entry.open() as script:
                words |= words_of(script.read(64 * limits.KIB).decode(errors="replace"))
    return sorted(words)[:_MOST_WORDS]
