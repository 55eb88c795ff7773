"""Options that several verbs take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from appliance.records.keys import Keyring, PublicKey

POLICY = "The name of a shipped policy, or a policy file."
A_KEY = "A PEM file from `ale key show`, or the key's 64 hexadecimal digits."

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Tasks = Annotated[
    list[Path], Argument(metavar="TASK...", help="Task folders, or folders that hold them.")
]
EpisodeReference = Annotated[Path, Argument(metavar="EPISODE", help="An episode's folder or id.")]
RunsDir = Annotated[Path, Option(help="Where runs are kept.")]
Concurrency = Annotated[
    int | None,
    Option(min=1, help="At most this many episodes at a time. By default, as many as fit."),
]
Policy = Annotated[str, Option(help=POLICY)]
Env = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Let the task's ${NAME} read this variable of yours. Repeatable."),
]
StandIns = Annotated[
    bool,
    Option("--stand-ins", help="Pull no image: build the common bases from the shipped recipes."),
]
AllowHost = Annotated[
    list[str] | None,
    Option(
        metavar="HOST[:PORT]",
        help="A private host, such as a mirror, that a phase with a network may reach. Repeatable.",
    ),
]

TaskSet = Annotated[Path | None, Option(metavar="SET", help="A task set's file, or its name.")]
Keys = Annotated[list[str] | None, Option(metavar="PUBLIC", help=f"Trust only this key. {A_KEY}")]

RUNS = Path("runs")


def keyring() -> "Keyring":
    from appliance.host.state import State
    from appliance.records.keys import Keyring

    return Keyring(State.locate().keys)


def trusted_keys(given: list[str] | None) -> list["PublicKey"]:
    from appliance.records.keys import PublicKey

    return (
        [keyring().marked(PublicKey.parse(key)) for key in given] if given else keyring().trusted()
    )


Socket = Annotated[
    Path | None,
    Option(help="Where the socket for a VNC viewer is to be. A temporary one otherwise."),
]
