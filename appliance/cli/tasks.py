"""`ale lint`, `ale new` and `ale task`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from appliance.cli import options
from appliance.cli.output import ExitStatus, finish, print_json, say
from appliance.text import counted, megabytes

app = Typer(name="task", help="Work with task folders.")


def lint(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[TASK]...", help="Tasks, or folders that hold them.")
    ] = None,
    lists_all: Annotated[bool, Option("--all", help="List every finding, however many.")] = False,
    policy: options.Policy = "default",
    as_json: options.Json = False,
) -> None:
    """Find a task's mistakes without running it."""
    from appliance.cli.linting import print_survey
    from appliance.policy.model import load_policy
    from appliance.runs.survey import survey
    from appliance.taskspec.load import find_tasks, split_variants

    named = (split_variants(path)[0] for path in paths or [Path()])
    folders = {folder.resolve(): folder for path in named for folder in find_tasks(path)}
    tasks = survey(list(folders.values()), load_policy(policy))
    findings = [finding for task in tasks for finding in task.findings]
    if as_json:
        each = [{k: v for k, v in vars(task).items() if k != "findings"} for task in tasks]
        print_json({"tasks": len(tasks), "findings": list(map(vars, findings)), "survey": each})
    else:
        print_survey(tasks, lists_all=lists_all)
    has_errors = any(finding.severity == "error" for finding in findings)
    finish(ExitStatus.FINDINGS if has_errors else ExitStatus.OK)


def new(
    folder: Annotated[Path, Argument(help="Where to put it, such as tasks/arm/pick_and_place.")],
    pattern: Annotated[
        str, Option(help="How it is graded: closed_loop, open_loop or artifact_rollout.")
    ] = "closed_loop",
    org: Annotated[str, Option(help="The first half of the task's name.")] = "local",
    as_json: options.Json = False,
) -> None:
    """Start a task from a template that already passes lint and validation."""
    from appliance.taskspec.authoring import create

    name = create(folder, pattern, org)
    if as_json:
        print_json({"name": name, "path": folder})
    else:
        say(f"created {name} in {folder}; edit it, then run `ale lint` and `ale validate` on it")


def assets(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[TASK]...", help="Tasks, or folders of them; by default, those shipped."),
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", envvar="ALE_ASSETS", metavar="FOLDER", help="Instead of the internet."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Get the bulk data that tasks declare, and check its SHA-256 sums."""
    from appliance import shipped
    from appliance.runs.assets import fetch
    from appliance.taskspec.load import find_tasks

    stock = fetch([task for path in paths or [shipped.TASKS] for task in find_tasks(path)], source)
    if as_json:
        print_json(vars(stock))
    else:
        size = megabytes(stock.size_bytes)
        say(f"{counted(stock.files, 'file')} checked ({size}), of which {stock.fetched:,} new")


@app.command()
def pack(
    task: Annotated[Path, Argument(help="The task's folder.")],
    out: Annotated[Path, Argument(help="The folder to write. It must not exist yet.")],
    as_json: options.Json = False,
) -> None:
    """Write a task as one complete folder, with the grader kit and all else that it includes."""
    from appliance.taskspec import authoring

    digest = authoring.pack(task, out)
    if as_json:
        print_json({"path": out, "tree_digest": digest})
    else:
        say(f"packed {task} into {out} ({digest})")


@app.command("set")
def make_set(
    name: str,
    version: str,
    tasks: options.Tasks,
    out: Annotated[Path, Option(help="The file to write. It must not exist yet.")],
    private: Annotated[
        bool, Option("--private", help="Keep its contents out of exports and HTML reports.")
    ] = False,
    env: options.Env = None,
    as_json: options.Json = False,
) -> None:
    """Write a task set: these tasks exactly as they are now, with their anchors."""
    from appliance.policy.caps import passed_variables
    from appliance.taskspec import sets
    from appliance.taskspec.load import load_tasks

    made = sets.make_set(
        name, version, load_tasks(tasks, passed_variables(env)), out, private=private
    )
    if as_json:
        print_json({"path": out, "digest": made.digest, "tasks": list(made.members)})
    else:
        say(f"wrote {out}: {made.title}, with {counted(len(made.tasks), 'task')}")
