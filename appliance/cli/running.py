"""`ale run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from appliance.cli import options

if TYPE_CHECKING:
    from appliance.runs.planning import Plan

_AGENTS = (
    "claude-code, codex-cli, grok-build, openclaw-cli, builtin, oracle, nop, "
    "script:PATH for a shell script, or module:Class for a harness of your own. Repeatable."
)
_TARGETS = "Task folders or trees, a task set, an experiment, or a run's folder to resume."


def run(
    targets: Annotated[list[Path] | None, Argument(metavar="[TARGET]...", help=_TARGETS)] = None,
    agent: Annotated[list[str] | None, Option(metavar="HARNESS", help=_AGENTS)] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="By its provider's name for it. Repeatable.")
    ] = None,
    effort: Annotated[
        list[str] | None, Option(metavar="LEVEL", help="Reasoning effort. Repeatable.")
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The model's server, if not its maker's.")
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable that holds the key.")
    ] = None,
    dialect: Annotated[
        str | None, Option(help="anthropic, openai-responses, openai-chat-completions or gemini.")
    ] = None,
    context_tokens: Annotated[int | None, Option(help="How much the model can read.")] = None,
    max_turns: Annotated[int | None, Option(help="Of an episode: replies that call tools.")] = None,
    max_calls: Annotated[int | None, Option(help="Of an episode: calls to the model.")] = None,
    max_tokens: Annotated[
        int | None, Option(help="Of an episode: input and output tokens.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="Of an episode.")] = None,
    budget: Annotated[float | None, Option(metavar="USD", help="Of the whole run.")] = None,
    allow_emulation: Annotated[
        bool,
        Option("--allow-emulation", help="Run a model without KVM, though its score is unfair."),
    ] = False,
    episodes: Annotated[
        int | None, Option("--episodes", "-n", min=1, help="Of each task and agent; 1 by default.")
    ] = None,
    concurrency: options.Concurrency = None,
    episode_retries: Annotated[
        int | None, Option(help="After an infrastructure failure; 2 by default.")
    ] = None,
    keep: Annotated[
        str | None, Option(metavar="disk|memory", help="What a snapshot keeps.")
    ] = None,
    pin: Annotated[bool, Option("--pin", help="Keep the snapshots even over the quota.")] = False,
    env: options.Env = None,
    policy: Annotated[str | None, Option(help=options.POLICY)] = None,
    allow_host: options.AllowHost = None,
    stand_ins: options.StandIns = False,
    config: Annotated[Path | None, Option(metavar="FILE", help="An experiment.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A key of the experiment. Repeatable."),
    ] = None,
    runs_dir: options.RunsDir = options.RUNS,
    run_id: Annotated[
        str | None, Option(help="The run's name. One that exists is resumed.")
    ] = None,
    no_resume: Annotated[bool, Option("--no-resume", help="Run finished episodes again.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the plan.")] = False,
    detach: Annotated[bool, Option("--detach", help="Go on in the background.")] = False,
    only: Annotated[
        str | None, Option(metavar="EPISODE", help="When resuming, retry just this one.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run agents on tasks, grade them and sign the records."""
    from appliance.host.state import State
    from appliance.runs.experiment import gather
    from appliance.runs.manifest import read_manifest
    from appliance.runs.planning import make_plan, run_folder

    flags = {
        "agents.harness": agent,
        "agents.model": model,
        "agents.effort": effort,
        "agents.base_url": base_url,
        "agents.api_key_env": api_key_env,
        "agents.dialect": dialect,
        "agents.context_tokens": context_tokens,
        "limits.max_turns": max_turns,
        "limits.max_model_calls": max_calls,
        "limits.max_total_tokens": max_tokens,
        "limits.max_cost_usd": max_cost,
        "budget.max_cost_usd": budget,
        "allow_emulation": allow_emulation or None,
        "allow_hosts": allow_host,
        "stand_ins": stand_ins or None,
        "episodes": episodes,
        "concurrency": concurrency,
        "episode_retries": episode_retries,
        "keep": keep,
        "pin": pin or None,
        "env": env,
        "policy": policy,
    }
    targets, folder = targets or [], run_folder(runs_dir, run_id)
    if len(targets) == 1 and read_manifest(targets[0]):
        folder, targets = targets[0], []
    before = None if targets or config else read_manifest(folder)
    experiment = gather(
        targets, config, settings or [], flags, before.experiment if before else None
    )
    plan = make_plan(experiment, folder, State.locate(), resume=not no_resume)
    if dry_run:
        _print_plan(plan, as_json)
    elif detach:
        _detach(plan, only, as_json)
    else:
        _conduct(plan, only, as_json)


def _conduct(plan: "Plan", only: str | None, as_json: bool) -> None:
    from appliance.cli.progress import show_progress
    from appliance.cli.results import report_run
    from appliance.cli.signals import run_until_signalled
    from appliance.host.state import State
    from appliance.runs import ledger
    from appliance.runs.conducting import conduct

    with show_progress() as listener:
        ended = run_until_signalled(conduct(plan, State.locate(), listener, only))
    ledger.index(plan.folder.parent, plan.folder.name)
    report_run(ended, as_json)


def _detach(plan: "Plan", only: str | None, as_json: bool) -> None:
    from appliance.cli.output import print_json, say
    from appliance.runs import manifest, remote
    from appliance.runs.run import claim

    with claim(plan.folder):
        plan.save()
    remote.detach(plan.folder, ["--only", only] if only else [])
    if as_json:
        print_json(
            {"run_id": plan.folder.name, "path": plan.folder, "planned": plan.manifest.planned}
        )
    else:
        say(f"run {plan.folder.name} goes on in the background; see {plan.folder / manifest.LOG}")
        say("`ale tui` or `ale status` shows it")


def _print_plan(plan: "Plan", as_json: bool) -> None:
    from collections import Counter

    from appliance.cli.output import print_json, print_table, say
    from appliance.runs.run import recall
    from appliance.text import counted, dollars

    slots, experiment = plan.slots(), plan.experiment
    recall(plan.folder, slots)
    due = Counter((slot.task.name, slot.agent.label) for slot in slots if slot.is_open)
    cells = [(task.name, agent.label) for task in plan.tasks for agent in plan.agents]
    if as_json:
        rows = [
            {"task": t, "agent": a, "episodes": experiment.episodes, "to_run": due[t, a]}
            for t, a in cells
        ]
        print_json(
            {
                "planned": len(slots),
                "to_run": due.total(),
                "plan": rows,
                "experiment": experiment.model_dump(),
            }
        )
        return
    print_table(
        ("TASK", "AGENT", "TO RUN"),
        [(t, a, f"{due[t, a]}/{experiment.episodes}") for t, a in cells],
        "",
    )
    sizes = f"{counted(len(plan.tasks), 'task')} x {counted(len(plan.agents), 'agent')}"
    sizes += f" x {experiment.episodes}"
    say(f"{counted(len(slots), 'episode')} ({sizes}); {due.total():,} to run")
    each = experiment.limits.max_cost_usd
    if bounds := list(filter(None, (experiment.budget.max_cost_usd, each and each * due.total()))):
        say(f"the limits stop it at about {dollars(min(bounds))}")
