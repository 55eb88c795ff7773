"""The entry point, and the exit status of each kind of failure."""

import os
import sys
from contextlib import suppress
from itertools import takewhile
from typing import Annotated

import typer

from appliance import __version__
from appliance.cli import (
    auditing,
    board,
    episodes,
    host,
    images,
    importing,
    records,
    reports,
    running,
    snapshots,
    tasks,
    visiting,
    watching,
)
from appliance.cli.output import ExitStatus, complain
from appliance.errors import AleError

_CHANGES = {"run", "validate", "regrade", "shell", "audit", "export", "gc", "assets"}
_CHANGES |= {"image build", "image load", "image rm", "key rotate", "key trust", "key revoke"}
_CHANGES |= {"image import", "image edit", "image windows"}
_CHANGES |= {"snapshot pin", "snapshot unpin", "snapshot rm", "board add", "board attest"}

app = typer.Typer(
    help="Run agents on benchmark tasks in virtual machines, grade them unseen, sign the result.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(running.run)
app.command()(watching.tui)
app.command()(watching.status)
app.command()(watching.steer)
app.command()(visiting.shell)
app.command()(visiting.vnc)
app.command()(reports.report)
app.command()(reports.export)
app.command()(episodes.validate)
app.command()(episodes.regrade)
app.command()(tasks.lint)
app.command()(tasks.new)
app.command()(tasks.assets)
app.command()(auditing.audit)
app.command()(host.doctor)
app.command()(host.gc)
images.app.command("import")(importing.import_disk)
images.app.command()(importing.edit)
images.app.command()(importing.windows)
for group in (board.app, images.app, snapshots.app, tasks.app, records.key_app, records.lock_app):
    app.add_typer(group, no_args_is_help=True)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ale-appliance {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _log_action(arguments: list[str]) -> None:
    """A command that changes something is logged before it does. Steering is, by its run."""
    is_idle = {"-h", "--help", "--dry-run"} & set(takewhile("--".__ne__, arguments))
    if not is_idle and {" ".join(arguments[:length]) for length in (1, 2)} & _CHANGES:
        from appliance.host.state import State
        from appliance.policy.operators import log_action

        with suppress(PermissionError):  # then it cannot change that state either
            log_action(State.locate(), os.getuid(), arguments[0], arguments=arguments[1:])


def main() -> None:
    try:
        _log_action(sys.argv[1:])
        app()
    except AleError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(ExitStatus.BAD_INPUT)


def export_main() -> None:
    """`ale-export`, which is `ale export`."""
    sys.argv[:1] = ["ale", "export"]
    main()
