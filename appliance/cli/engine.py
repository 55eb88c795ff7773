"""Do a verb's work with an engine, and show its progress."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from appliance.episode.engine import Engine
    from appliance.records.events import Listener

T = TypeVar("T")


def with_engine(
    policy: str,
    lab_hosts: list[str] | None,
    work: Callable[["Engine", "Listener"], Awaitable[T]],
    stand_ins: bool = False,
) -> T:
    from appliance.cli.progress import show_progress
    from appliance.cli.signals import run_until_signalled
    from appliance.episode.engine import Engine
    from appliance.host.state import State
    from appliance.policy.model import load_policy

    async def opened() -> T:
        with show_progress() as listener:
            async with Engine(
                State.locate(),
                load_policy(policy).with_lab_hosts(lab_hosts or []),
                allows_stand_ins=stand_ins,
            ) as engine:
                return await work(engine, listener)

    return run_until_signalled(opened())
