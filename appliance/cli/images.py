"""`ale image`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from appliance.cli import options
from appliance.cli.output import print_json, print_table
from appliance.text import megabytes

if TYPE_CHECKING:
    from appliance.imaging.image import Image

app = Typer(name="image", help="Build, load, import, list and remove images.")


@app.command()
def build(
    targets: Annotated[
        list[str] | None,
        Argument(metavar="[RECIPE|TASK]...", help="Every machine's recipe, if none is named."),
    ] = None,
    env: options.Env = None,
    stand_ins: options.StandIns = False,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    as_json: options.Json = False,
) -> None:
    """Build images ahead of need. One that is already built costs nothing."""
    from appliance.cli.engine import with_engine
    from appliance.policy.caps import passed_variables
    from appliance.runs.building import build_images

    passed = passed_variables(env)
    images = with_engine(
        policy,
        allow_host,
        lambda engine, tell: build_images(engine, targets or [], passed, tell),
        stand_ins,
    )
    print_images(images, as_json)


@app.command()
def load(
    archive: Annotated[Path, Argument(help="An OCI archive or folder, or one from `docker save`.")],
    name: Annotated[
        str | None, Option(help="What tasks call it, if not what the archive does.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Take base images from an archive, so that they need not be pulled."""
    from appliance.cli.progress import show_progress
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.imaging.library import Library
    from appliance.runs.building import build_log

    with show_progress() as listener:
        work = Library(State.locate()).load(archive, name, build_log(listener))
        images = run_until_signalled(work)
    print_images(images, as_json)


@app.command("list")
def list_images(as_json: options.Json = False) -> None:
    """List the stored images."""
    from appliance.host.state import State
    from appliance.imaging.library import Library

    print_images(sorted(Library(State.locate()), key=lambda image: image.record.name), as_json)


@app.command()
def rm(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="Names, or the start of ids.")],
    as_json: options.Json = False,
) -> None:
    """Remove images that no machine or kept snapshot needs."""
    from appliance.cli.host import print_garbage
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.runs.upkeep import remove_images

    print_garbage(run_until_signalled(remove_images(State.locate(), images)), "removed", as_json)


def print_images(images: list["Image"], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {"id": i.key, "size_bytes": i.size_bytes, **i.record.model_dump(mode="json")}
                for i in images
            ]
        )
        return
    rows = [
        (
            i.key[:12],
            i.record.name,
            megabytes(i.size_bytes) if i.record.files else i.record.origin,
            f"{i.record.created_at:%Y-%m-%d %H:%M}",
        )
        for i in images
    ]
    print_table(
        ("ID", "NAME", "SIZE", "BUILT (UTC)"), rows, "no images; `ale image build` makes them"
    )
