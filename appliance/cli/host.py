"""`ale doctor` and `ale gc`."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from appliance.cli import options
from appliance.cli.output import ExitStatus, finish, print_json, say
from appliance.text import megabytes

if TYPE_CHECKING:
    from appliance.runs.upkeep import Garbage

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(
    image: Annotated[
        str | None, Option(metavar="NAME", help="Check that image in real machines instead.")
    ] = None,
    policy: options.Policy = "default",
    as_json: options.Json = False,
) -> None:
    """Check this host or an image, and name the fix for each problem."""
    from appliance.cli.engine import with_engine
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.runs.doctor import examine

    if image:
        from appliance.runs.contract.machines import examine_image

        diagnoses = with_engine(policy, None, partial(examine_image, name=image))
    else:
        diagnoses = run_until_signalled(examine(State.locate()))
    if as_json:
        print_json(list(map(asdict, diagnoses)))
    else:
        for found in diagnoses:
            say(f"{found.state:<9}{found.check:<13}{found.detail}", _COLOURS[found.state])
            if found.fix:
                say(f"{'':<22}fix: {found.fix}")
    is_healthy = all(found.state != "problem" for found in diagnoses)
    finish(ExitStatus.OK if is_healthy else ExitStatus.FINDINGS)


def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    unused_days: Annotated[
        float, Option(min=0, help="Remove images and templates unused for this long.")
    ] = 30,
    as_json: options.Json = False,
) -> None:
    """Free disk space. Never removes a record, or an image that a kept snapshot needs."""
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.runs.upkeep import collect_garbage

    garbage = run_until_signalled(collect_garbage(State.locate(), unused_days, dry_run=dry_run))
    print_garbage(garbage, "would remove" if dry_run else "removed", as_json)


def print_garbage(garbage: list["Garbage"], verb: str, as_json: bool) -> None:
    if as_json:
        print_json(list(map(asdict, garbage)))
        return
    for item in garbage:
        label = " ".join(filter(None, (item.kind, item.id, item.name)))
        say(f"{verb} {label} ({megabytes(item.size_bytes)}): {item.reason}")
    total = megabytes(sum(item.size_bytes for item in garbage))
    say(f"{verb} {total} in all" if garbage else "nothing to remove")
