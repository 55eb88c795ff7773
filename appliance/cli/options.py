"""Options that several verbs take."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from appliance.errors import AleError

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Tasks = Annotated[
    list[Path], Argument(metavar="TASK...", help="Task folders, or folders that hold them.")
]
EpisodeReference = Annotated[Path, Argument(metavar="EPISODE", help="An episode's folder or id.")]
RunsDir = Annotated[Path, Option(help="Where runs are kept.")]
Concurrency = Annotated[int, Option(min=1, help="Episodes at a time.")]
Policy = Annotated[str, Option(help="The name of a shipped policy, or a policy file.")]
Env = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Let the task's ${NAME} read this variable of yours. Repeatable."),
]

RUNS = Path("runs")


def passed_variables(names: list[str] | None) -> dict[str, str]:
    if missing := [name for name in names or () if name not in os.environ]:
        raise AleError(f"--env takes the name of a variable that is set, and {missing[0]} is not")
    return {name: os.environ[name] for name in names or ()}
