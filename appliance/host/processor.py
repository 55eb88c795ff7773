"""The host's processor, as the kernel describes it."""

from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path


@dataclass(frozen=True)
class Processor:
    model: str
    flags: list[str]
    counter_khz: int
    """The rate of the time-stamp counter. BogoMIPS is twice that, in MHz."""


@cache
def processor() -> Processor:
    with Path("/proc/cpuinfo").open() as lines:
        rows = [line.partition(":") for line in takewhile(str.strip, lines)]
    first = {key.strip(): value.strip() for key, _, value in rows}
    return Processor(
        first["model name"], first["flags"].split(), int(float(first["bogomips"]) * 500)
    )
