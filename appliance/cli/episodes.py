"""`ale run`, `ale validate` and `ale regrade`."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from appliance.cli import options

if TYPE_CHECKING:
    from appliance.episode.engine import Engine
    from appliance.records.events import Listener

T = TypeVar("T")


class Keep(StrEnum):
    disk = "disk"
    memory = "memory"


def run(
    tasks: options.Tasks,
    agent: Annotated[str, Option(help="oracle, nop, or script:PATH for a shell script.")],
    episodes: Annotated[int, Option("--episodes", "-n", min=1, help="Episodes of each task.")] = 1,
    concurrency: options.Concurrency = 1,
    keep: Annotated[Keep, Option(case_sensitive=False, help="What a snapshot keeps.")] = Keep.disk,
    pin: Annotated[bool, Option("--pin", help="Keep the snapshots even over the quota.")] = False,
    env: options.Env = None,
    policy: options.Policy = "default",
    runs_dir: options.RunsDir = options.RUNS,
    run_id: Annotated[str | None, Option(help="The run's name. Random by default.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run an agent on tasks, grade it and sign the records."""
    from appliance.cli.results import report_episodes
    from appliance.episode.evidence import Retention
    from appliance.harnesses.choose import choose_harness
    from appliance.runs.run import Run, run_folder
    from appliance.taskspec.load import load_tasks

    loaded = load_tasks(tasks, options.passed_variables(env))
    harness, folder = choose_harness(agent), run_folder(runs_dir, run_id)
    retention = Retention("memory" if keep is Keep.memory else "disk", pin)

    async def work(engine: "Engine", listener: "Listener") -> Run:
        run = Run(engine, folder, listener)
        for task in loaded * episodes:
            run.add(task, harness, retention)
        await run.execute(concurrency)
        return run

    report_episodes(_with_engine(policy, work).episodes, as_json)


def validate(
    tasks: options.Tasks,
    concurrency: options.Concurrency = 1,
    env: options.Env = None,
    policy: options.Policy = "default",
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Check that doing nothing scores 0 and the reference solution 1."""
    from appliance.cli.results import report_validation
    from appliance.runs import validation
    from appliance.runs.run import Run, run_folder
    from appliance.taskspec.load import load_tasks

    loaded = load_tasks(tasks, options.passed_variables(env))
    folder = run_folder(runs_dir, prefix="validate-")

    def work(engine: "Engine", listener: "Listener") -> Awaitable[validation.Validation]:
        return validation.validate(Run(engine, folder, listener), loaded, concurrency)

    report_validation(_with_engine(policy, work), folder, as_json)


def regrade(
    episode: options.EpisodeReference,
    task: Annotated[Path | None, Option(help="The task's folder, with a corrected grader.")] = None,
    env: options.Env = None,
    policy: options.Policy = "default",
    runs_dir: options.RunsDir = options.RUNS,
    as_json: options.Json = False,
) -> None:
    """Grade an episode's snapshot again, as a new signed record."""
    from appliance.cli.results import report_episodes
    from appliance.runs import regrading

    folder, passed = regrading.locate_episode(episode, runs_dir), options.passed_variables(env)
    again = _with_engine(policy, lambda e, show: regrading.regrade(e, folder, task, passed, show))
    report_episodes([again], as_json)


def _with_engine(policy: str, work: Callable[["Engine", "Listener"], Awaitable[T]]) -> T:
    from appliance.cli.progress import show_progress
    from appliance.cli.signals import run_until_signalled
    from appliance.episode.engine import Engine
    from appliance.host.state import State
    from appliance.policy.model import load_policy

    async def opened() -> T:
        with show_progress() as listener:
            async with Engine(State.locate(), load_policy(policy)) as engine:
                return await work(engine, listener)

    return run_until_signalled(opened())
