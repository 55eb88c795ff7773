"""`ale shell` and `ale vnc`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from appliance.cli import options
from appliance.cli.output import say
from appliance.errors import AleError
from appliance.text import inert


def shell(
    target: Annotated[
        Path,
        Argument(metavar="EPISODE|TASK", help="An episode's folder or id, or a task's folder."),
    ],
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="A terminal, if there is none.")
    ] = None,
    user: Annotated[str | None, Option(help="The account to be. The agent's by default.")] = None,
    put: Annotated[
        list[str] | None, Option(metavar="HERE[:THERE]", help="Copy in first. Repeatable.")
    ] = None,
    get: Annotated[
        list[str] | None, Option(metavar="THERE[:HERE]", help="Copy out last. Repeatable.")
    ] = None,
    live: Annotated[
        bool,
        Option("--live", help="Enter a running episode's own machine. Its RunLock records that."),
    ] = False,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    stand_ins: options.StandIns = False,
    runs_dir: options.RunsDir = options.RUNS,
) -> None:
    """Open a terminal in a throw-away fork of an episode's snapshot, or of a task after setup."""
    from appliance.cli.progress import show_progress
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.policy.caps import passed_variables
    from appliance.policy.model import load_policy
    from appliance.records.checks import locate_episode
    from appliance.records.stored import Stored
    from appliance.runs import remote, visits
    from appliance.runs.shell import Visit, enter, one_time_key
    from appliance.taskspec.load import is_task, load_task

    def errand(visit: Visit) -> int:
        for here, _, there in (each.partition(":") for each in put or ()):
            visit.put(Path(here).expanduser(), there)
        status = visit.run(command or [], _show if command else _pass) if command or not get else 0
        for there, _, here in (each.partition(":") for each in get or ()):
            visit.get(there, Path(here).expanduser())
        return status

    place = (
        load_task(target, passed_variables(env))
        if is_task(target)
        else locate_episode(target, runs_dir).resolve()
    )
    if isinstance(place, Path) and (live or not Stored(place).is_signed):
        if not live:
            raise AleError(
                f"{place.name} has not ended; --live enters it, which its RunLock records"
            )
        request = remote.Request(
            action="shell", episode=place.name, key=(key := one_time_key()).get_base64()
        )
        with (
            remote.call(place.parent, request) as connection,
            enter(connection, key, user) as visit,
        ):
            raise Exit(errand(visit))
    rules = load_policy(policy).with_lab_hosts(allow_host or [])
    raise Exit(
        run_until_signalled(
            visits.visit_fork(State.locate(), rules, place, user, errand, show_progress, stand_ins)
        )
    )


def vnc(
    episode: Annotated[Path, Argument(help="A running episode's folder or id.")],
    control: Annotated[
        bool, Option("--control", help="Have its keyboard and mouse too. Its RunLock records that.")
    ] = False,
    socket: options.Socket = None,
    runs_dir: options.RunsDir = options.RUNS,
) -> None:
    """Offer a running episode's screen to a VNC viewer, on a socket that only you can open."""
    from appliance.cli.signals import run_until_signalled
    from appliance.records.checks import locate_episode
    from appliance.runs.viewing import offer_screen

    folder = locate_episode(episode, runs_dir).resolve()
    run_until_signalled(offer_screen(folder, socket, say, with_control=control))


def _pass(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as out:
        out.write(data)


def _show(descriptor: int, data: bytes) -> None:
    """A command's output is only text to a terminal. A file or a pipe gets its bytes."""
    _pass(
        descriptor, inert(data.decode(errors="replace")).encode() if os.isatty(descriptor) else data
    )
