"""`ale lint`, `ale new` and `ale task`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from appliance.cli import options
from appliance.cli.output import ExitStatus, finish, print_json, say
from appliance.text import counted, one_line

app = Typer(name="task", help="Work with task folders.")


def lint(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[TASK]...", help="Tasks, or folders that hold them.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find a task's mistakes without running it."""
    from appliance.taskspec import lint as rules
    from appliance.taskspec.folder import find_tasks

    folders = [folder for path in paths or [Path()] for folder in find_tasks(path)]
    findings = [finding for folder in folders for finding in rules.lint(folder)]
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        print_json({"tasks": len(folders), "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            say(
                one_line(str(finding)), "red" if finding.severity == "error" else "yellow", err=True
            )
        totals = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
        say(f"{'failed' if errors else 'ok'}: {counted(len(folders), 'task')}, {totals}")
    finish(ExitStatus.FINDINGS if errors else ExitStatus.OK)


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
    from appliance.runs.planning import passed_variables
    from appliance.taskspec import sets
    from appliance.taskspec.load import load_tasks

    made = sets.make_set(
        name, version, load_tasks(tasks, passed_variables(env)), out, private=private
    )
    if as_json:
        print_json({"path": out, "digest": made.digest, "tasks": list(made.members)})
    else:
        say(f"wrote {out}: {made.title}, with {counted(len(made.tasks), 'task')}")
