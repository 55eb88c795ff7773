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

_AGENTS = (
    "claude-code, codex-cli, grok-build, openclaw-cli, builtin, oracle, nop, "
    "script:PATH for a shell script, or module:Class for a harness of your own."
)


class Keep(StrEnum):
    disk = "disk"
    memory = "memory"


def run(
    tasks: options.Tasks,
    agent: Annotated[str, Option(help=_AGENTS)],
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    api_key_env: options.ApiKeyEnv = None,
    dialect: options.Dialect = None,
    effort: options.Effort = None,
    context_tokens: options.ContextTokens = None,
    max_turns: options.MaxTurns = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    allow_emulation: options.AllowEmulation = False,
    episodes: Annotated[int, Option("--episodes", "-n", min=1, help="Episodes of each task.")] = 1,
    concurrency: options.Concurrency = 1,
    keep: Annotated[Keep, Option(case_sensitive=False, help="What a snapshot keeps.")] = Keep.disk,
    pin: Annotated[bool, Option("--pin", help="Keep the snapshots even over the quota.")] = False,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
    runs_dir: options.RunsDir = options.RUNS,
    run_id: Annotated[str | None, Option(help="The run's name. Random by default.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run an agent on tasks, grade it and sign the records."""
    from appliance.cli.results import report_episodes
    from appliance.episode.evidence import Retention
    from appliance.harnesses.choose import ModelChoice, choose_agent
    from appliance.host.state import State
    from appliance.records.runlock import Budget
    from appliance.runs.building import build_log
    from appliance.runs.readiness import require_ready
    from appliance.runs.run import Run, run_folder
    from appliance.taskspec.load import load_tasks

    loaded = load_tasks(tasks, passed := options.passed_variables(env))
    budget = Budget(
        max_turns=max_turns,
        max_model_calls=max_calls,
        max_total_tokens=max_tokens,
        max_cost_usd=max_cost,
    )
    choice = ModelChoice(model, base_url, api_key_env, dialect, effort, context_tokens, budget)
    chosen, folder = choose_agent(agent, choice, State.locate().root), run_folder(runs_dir, run_id)
    retention = Retention("memory" if keep is Keep.memory else "disk", pin)

    async def work(engine: "Engine", listener: "Listener") -> Run:
        run = Run(engine, folder, listener)
        for task in loaded * episodes:
            run.add(task, chosen, retention)
        await require_ready(
            engine, chosen, passed, build_log(listener), allow_emulation=allow_emulation
        )
        await run.execute(concurrency)
        return run

    report_episodes(_with_engine(policy, allow_host, work).episodes, as_json)


def validate(
    tasks: options.Tasks,
    concurrency: options.Concurrency = 1,
    env: options.Env = None,
    policy: options.Policy = "default",
    allow_host: options.AllowHost = None,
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

    report_validation(_with_engine(policy, allow_host, work), folder, as_json)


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
    from appliance.runs import regrading

    folder, passed = regrading.locate_episode(episode, runs_dir), options.passed_variables(env)
    again = _with_engine(
        policy, allow_host, lambda e, show: regrading.regrade(e, folder, task, passed, show)
    )
    report_episodes([again], as_json)


def _with_engine(
    policy: str, lab_hosts: list[str] | None, work: Callable[["Engine", "Listener"], Awaitable[T]]
) -> T:
    from appliance.cli.progress import show_progress
    from appliance.cli.signals import run_until_signalled
    from appliance.episode.engine import Engine
    from appliance.host.state import State
    from appliance.policy.model import load_policy

    async def opened() -> T:
        with show_progress() as listener:
            async with Engine(
                State.locate(), load_policy(policy).with_lab_hosts(lab_hosts or [])
            ) as engine:
                return await work(engine, listener)

    return run_until_signalled(opened())
