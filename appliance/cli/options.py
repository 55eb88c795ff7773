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
AllowHost = Annotated[
    list[str] | None,
    Option(
        metavar="HOST[:PORT]",
        help="A private host, such as a mirror, that a phase with a network may reach. Repeatable.",
    ),
]

Model = Annotated[str | None, Option(help="The model, by its provider's name for it.")]
BaseUrl = Annotated[
    str | None, Option(metavar="URL", help="The model's server, if not its maker's.")
]
ApiKeyEnv = Annotated[str | None, Option(metavar="NAME", help="The variable that holds the key.")]
Dialect = Annotated[
    str | None,
    Option(
        help="The server's API: anthropic, openai-responses, openai-chat-completions or gemini."
    ),
]
Effort = Annotated[str | None, Option(metavar="LEVEL", help="Reasoning effort, such as high.")]
ContextTokens = Annotated[int | None, Option(min=1024, help="How much the model can read.")]
MaxTurns = Annotated[int | None, Option(min=1, help="Of an episode: replies that call tools.")]
MaxCalls = Annotated[int | None, Option(min=1, help="Of an episode: calls to the model.")]
MaxTokens = Annotated[int | None, Option(min=1, help="Of an episode: input and output tokens.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Of an episode: US dollars.")]
AllowEmulation = Annotated[
    bool, Option("--allow-emulation", help="Run a model without KVM, though its score is unfair.")
]

RUNS = Path("runs")


def passed_variables(names: list[str] | None) -> dict[str, str]:
    if missing := [name for name in names or () if name not in os.environ]:
        raise AleError(f"--env takes the name of a variable that is set, and {missing[0]} is not")
    return {name: os.environ[name] for name in names or ()}
