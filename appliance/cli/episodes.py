"""`ale validate` and `ale regrade`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from appliance.cli import options
from appliance.cli.engine import with_engine


def validate(
    tasks: options.Tasks,
    concurrency: options.Concurrency = None,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    stand_ins: options.StandIns = False,
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Check that doing nothing scores 0 and the reference solution 1."""
    from appliance.cli.results import report_validation
    from appliance.policy.caps import passed_variables
    from appliance.runs import validation
    from appliance.runs.planning import run_folder
    from appliance.taskspec.load import load_tasks

    loaded = load_tasks(tasks, passed_variables(env))
    folder = run_folder(runs_dir, prefix="validate-")
    found = with_engine(
        policy,
        allow_host,
        lambda e, show: validation.validate(e, folder, loaded, concurrency, show),
        stand_ins,
    )
    report_validation(found, folder, as_json)


def regrade(
    episode: options.EpisodeReference,
    task: Annotated[Path | None, Option(help="The task's folder, with a corrected grader.")] = None,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Grade an episode's snapshot again, as a new signed record."""
    from appliance.cli.results import report_episodes
    from appliance.policy.caps import passed_variables
    from appliance.records.checks import locate_episode
    from appliance.runs import regrading

    folder, passed = locate_episode(episode, runs_dir), passed_variables(env)
    again = with_engine(
        policy, allow_host, lambda e, show: regrading.regrade(e, folder, task, passed, show)
    )
    report_episodes(again.folder.parent, [again.id], as_json)
