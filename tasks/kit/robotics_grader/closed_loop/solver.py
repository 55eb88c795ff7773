"""The submitted controller, as the simulation's side of the protocol sees it."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from subprocess import Popen
from typing import Self

from .answers import InvalidAnswerError, decode, numbers, parse_json
from .clock import deadline, out_of_time
from .wire import SolverAborted, Wire

READY_TIMEOUT_FACTOR = 4
MAX_LINES_TO_READY = 200
MAX_RESTARTS = 3
CLOSE_TIMEOUT_S = 2.0

Launch = Callable[[], AbstractContextManager[Popen[bytes]]]

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class SolverMissing(Exception):  # noqa: N818 (the benchmark's name)
    """There is no submission, or it never became ready."""


class Solver:
    """Entering launches the controller. After a fault, the next `reset` launches it afresh."""

    def __init__(self, launch: Launch, step_timeout_s: float) -> None:
        self._launch = launch
        self._step_timeout_s = step_timeout_s
        self._restarts_left = MAX_RESTARTS
        self._process = ExitStack()
        self._wire: Wire | None = None

    def __enter__(self) -> Self:
        try:
            self._start()
        except SolverAborted as fault:
            raise SolverMissing(f"the controller never said READY: it {fault}") from None
        return self

    def __exit__(self, *_: object) -> None:
        with self._process, suppress(SolverAborted):
            if self._wire:
                ends = deadline(CLOSE_TIMEOUT_S)
                self._wire.send(b'{"type":"close"}', ends)
                self._wire.receive(ends)

    def reset(self) -> None:
        if not self._wire and self._restarts_left and not out_of_time():
            restarts_left, self._restarts_left = self._restarts_left, 0
            self._start()  # a restart that fails is the last
            self._restarts_left = restarts_left - 1
        self._ask({"type": "reset"})

    def act(self, t: int, observation: object, size: int) -> list[float]:
        reply = self._ask({"type": "act", "t": t, "obs": observation})
        try:
            return numbers(reply.get("action"), size)
        except InvalidAnswerError as problem:
            self._stop()
            raise SolverAborted(f"gave a bad action: {problem}") from None

    def _ask(self, request: dict[str, object]) -> dict[str, object]:
        try:
            if out_of_time():
                raise SolverAborted("used up the total time")
            if not self._wire:
                raise SolverAborted("failed too often to be started again")
            ends = deadline(self._step_timeout_s)
            self._wire.send(_encode(request).encode(), ends)
            return _reply(self._wire.receive(ends))
        except SolverAborted:
            self._stop()
            raise

    def _start(self) -> None:
        with ExitStack() as process:
            wire = Wire(process.enter_context(self._launch()))
            ends = deadline(READY_TIMEOUT_FACTOR * self._step_timeout_s)
            if not any(wire.receive(ends) == b"READY" for _ in range(MAX_LINES_TO_READY)):
                raise SolverAborted(f"wrote {MAX_LINES_TO_READY} other lines")
            self._wire, self._process = wire, process.pop_all()

    def _stop(self) -> None:
        self._wire = None
        self._process.close()


def _reply(line: bytes) -> dict[str, object]:
    try:
        reply = parse_json(decode(line))
    except InvalidAnswerError as problem:
        raise SolverAborted(f"wrote a line that is {problem}") from None
    if not isinstance(reply, dict):
        raise SolverAborted("wrote a line that is not a JSON object")
    return reply
