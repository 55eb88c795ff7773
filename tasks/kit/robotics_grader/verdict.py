"""Handing the result to whoever started the grader."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from .stage import under_engine, verdict_path

_RESERVED_FILES = 4
_RESERVED_BYTES_EACH = 1 << 16


class Verdict(NamedTuple):
    reward: float
    metrics: dict[str, float]
    diagnostic: str = ""


@contextmanager
def room_for_verdict() -> Iterator[None]:
    """Hold a few blocks and inodes, so that a submission that fills the disk cannot have them."""
    folder = "/logs/verifier" if under_engine() else verdict_path().parent
    with ExitStack() as reserved:
        with suppress(OSError):  # not every file system has nameless files
            for _ in range(_RESERVED_FILES):
                file = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
                reserved.callback(os.close, file)
                os.posix_fallocate(file, 0, _RESERVED_BYTES_EACH)
        yield


def write_verdict(verdict: Verdict) -> None:
    details: dict[str, object] = {"metrics": verdict.metrics}
    if verdict.diagnostic:
        details["diagnostic"] = verdict.diagnostic
    if under_engine():
        import ale_verify  # only an engine installs it

        ale_verify.write({"reward": verdict.reward, **details})
    else:
        document = {"rewards": {"reward": verdict.reward}, **details}
        verdict_path().write_text(json.dumps(document, indent=2, allow_nan=False))
