"""`ale snapshot`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from appliance.cli import options
from appliance.cli.output import print_json, print_table
from appliance.text import megabytes

if TYPE_CHECKING:
    from appliance.vm.snapshots import Snapshot

app = Typer(name="snapshot", help="List, pin and remove the snapshots that regrading needs.")

References = Annotated[
    list[str], Argument(metavar="EPISODE...", help="Episode folders or ids, or snapshot ids.")
]


@app.command("list")
def list_snapshots(as_json: options.Json = False) -> None:
    """List the kept snapshots, oldest first."""
    from appliance.host.state import State
    from appliance.vm.snapshots import Snapshots

    _print(sorted(Snapshots(State.locate()), key=lambda kept: kept.record.created_at), as_json)


@app.command()
def pin(episodes: References, as_json: options.Json = False) -> None:
    """Keep snapshots even when the quota is exceeded."""
    _set_pins(episodes, True, as_json)


@app.command()
def unpin(episodes: References, as_json: options.Json = False) -> None:
    """Let snapshots be pruned again."""
    _set_pins(episodes, False, as_json)


@app.command()
def rm(episodes: References, as_json: options.Json = False) -> None:
    """Remove snapshots that are not pinned. Their episodes still verify, but cannot be regraded."""
    from appliance.cli.host import print_garbage
    from appliance.host.state import State
    from appliance.runs.upkeep import remove_snapshots

    print_garbage(remove_snapshots(State.locate(), episodes), "removed", as_json)


def _set_pins(references: list[str], pinned: bool, as_json: bool) -> None:
    from appliance.host.state import State
    from appliance.vm.snapshots import Snapshots

    found = Snapshots(State.locate()).find(references)
    for snapshot in found:
        snapshot.pin(pinned)
    _print(found, as_json)


def _print(snapshots: list["Snapshot"], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {"digest": s.digest, "pinned": s.is_pinned, "size_bytes": s.size_bytes}
                | s.record.model_dump(mode="json")
                for s in snapshots
            ]
        )
        return
    rows = [
        (
            s.folder.name[:12],
            s.record.episode_id,
            "memory" if s.record.memory else "disk",
            megabytes(s.size_bytes),
            "pinned" if s.is_pinned else "",
        )
        for s in snapshots
    ]
    print_table(
        ("ID", "EPISODE", "KEPT", "SIZE", ""), rows, "no snapshots; each episode leaves one"
    )
