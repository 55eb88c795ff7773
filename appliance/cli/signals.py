"""Run asynchronous work so that Ctrl-C, SIGTERM and a closed terminal all end it cleanly."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import TypeVar

from appliance.cli.output import ExitStatus, complain, finish

T = TypeVar("T")

_NAMES = {signal.SIGINT: "Ctrl-C (SIGINT)", signal.SIGTERM: "SIGTERM", signal.SIGHUP: "SIGHUP"}


def run_until_signalled(work: Awaitable[T]) -> T:
    received: list[str] = []

    async def guarded() -> T:
        task = asyncio.ensure_future(work)

        def stop(name: str) -> None:
            if not received:  # a second signal must not cut the clean-up short
                task.cancel(name)
            received.append(name)

        for number, name in _NAMES.items():
            if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, name)
        return await task

    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        complain(f"stopped by {received[0]}")
        finish(ExitStatus.INTERRUPTED)
