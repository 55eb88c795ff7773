"""Running a submitted program on hidden inputs."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Protocol

from .account import running_submission
from .closed_loop.answers import InvalidAnswerError, decode
from .closed_loop.clock import deadline, out_of_time, seconds_until
from .closed_loop.episodes import Figures, Outcome
from .closed_loop.wire import SolverAborted
from .stage import stage_config

MAX_OUTPUT_BYTES = 1 << 20


class Problem(Protocol):
    """One episode of an artifact rollout, built from a 64-bit seed."""

    def question(self) -> str:
        """What the program reads on stdin."""

    def measure(self, answer: str, /) -> Figures:
        """The figures for what the program printed. May raise `InvalidAnswerError`."""

    def forfeit(self) -> Figures:
        """The same figures for an aborted episode: no better than any valid answer's."""


def roll_out(pose: Callable[[int], Problem], seeds: Sequence[int]) -> Iterator[Outcome]:
    for seed in seeds:
        problem = pose(seed)
        try:
            outcome = Outcome(problem.measure(decode(run_program(problem.question().encode()))))
        except SolverAborted as fault:
            outcome = Outcome(problem.forfeit(), f"the program {fault}")
        except InvalidAnswerError as fault:
            outcome = Outcome(problem.forfeit(), f"the program gave a bad answer: {fault}")
        yield outcome


def run_program(question: bytes, max_bytes: int = MAX_OUTPUT_BYTES) -> bytes:
    """What `bash run.sh` prints for this input, if it succeeds in time."""
    if out_of_time():
        raise SolverAborted("used up the total time")
    # Unlike pipes, these never block either side. The file size limit bounds a flood.
    with _memory_file() as stdin, _memory_file() as stdout:
        stdin.write(question)
        stdin.seek(0)
        with running_submission(stdin=stdin, stdout=stdout) as process:
            try:
                status = process.wait(seconds_until(deadline(stage_config().program_timeout_s)))
            except subprocess.TimeoutExpired:
                raise SolverAborted("did not finish in time") from None
        answer = os.pread(stdout.fileno(), max_bytes + 1, 0)
    if len(answer) > max_bytes:
        raise SolverAborted(f"printed more than {max_bytes} bytes")
    if status:
        raise SolverAborted(f"exited with status {status}")
    return answer


def _memory_file() -> IO[bytes]:
    return os.fdopen(os.memfd_create("rollout"), "w+b")
