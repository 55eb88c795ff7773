"""Print how episodes and validations ended."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from textwrap import indent
from typing import NoReturn

from appliance.cli.output import ExitStatus, finish, print_json, say
from appliance.errors import BaseImageError, BuildError
from appliance.records.result import Result, Usage
from appliance.records.runlock import RunLock
from appliance.records.stored import Stored
from appliance.runs import validation
from appliance.runs.run import Run
from appliance.runs.validation import Attempt, Validation
from appliance.text import counted, dollars, one_line

_MOST_METRICS = 12
_MOST_SHOWN = 20


def report_run(run: Run, as_json: bool) -> NoReturn:
    ids = [slot.record.id if slot.record else None for slot in run.slots]
    if run.stopped_because and any(slot.is_open for slot in run.slots):
        say(
            f"stopped by {run.stopped_because}; `ale run {quote(str(run.folder))}` resumes it",
            "yellow",
            err=True,
        )
    report_episodes(run.folder, ids, as_json)


def report_episodes(run: Path, ids: Sequence[str | None], as_json: bool) -> NoReturn:
    """An id for each slot that has a record."""
    ended = [Stored(run / name) for name in ids if name]
    failures = [each.result.failure for each in ended if each.result.failure]
    completed = len(ended) - len(failures)
    if as_json:
        results = [each.result.model_dump(mode="json") | {"path": each.folder} for each in ended]
        print_json({"run_id": run.name, "planned": len(ids), "episodes": results})
    else:
        shown = (
            ended if len(ended) <= _MOST_SHOWN else [e for e in ended if e.result.rewards is None]
        )
        for episode in shown[:_MOST_SHOWN]:
            _print_episode(episode, episode.result)
        unscored = len(ids) - sum(each.result.rewards is not None for each in ended)
        tail = f", {unscored} with no score" if unscored else ""
        tail += f"; `ale report {quote(str(run))}` has the scores" if len(ended) > 1 else ""
        say(f"run {run.name}: {completed}/{len(ids)} completed{tail}")
    if any(
        failure.error_type in (BuildError.__name__, BaseImageError.__name__) for failure in failures
    ):
        finish(ExitStatus.BAD_INPUT)
    finish(ExitStatus.OK if completed == len(ids) else ExitStatus.INCOMPLETE)


def _print_episode(episode: Stored, result: Result) -> None:
    seconds = (result.finished_at - result.started_at).total_seconds()
    colour = "red" if result.rewards is None else "yellow" if result.failure else "green"
    say(f"{result.status}  {episode.id}  ({seconds:.1f}s)", colour)
    _detail("reward", "none" if result.reward is None else f"{result.reward:g}")
    if others := {name: v for name, v in (result.rewards or {}).items() if name != "reward"}:
        _detail("rewards", _figures(others))
    for step in episode.lock.steps:
        _detail("step", f"{step.name}: {_figures(step.rewards or {}) or 'not graded'}")
    if result.metrics:
        _detail("metrics", _figures(result.metrics))
    if result.usage:
        _detail("model", f"{episode.lock.agent.model}: {_usage(result.usage)}")
    if result.failure:
        _detail("cause", result.failure.message)
    elif diagnostic := episode.document("verification.json").get("diagnostic"):
        _detail("grader", f"{diagnostic!s:.500}")
    for flag in result.flags:
        is_told = result.failure and flag.message in result.failure.message
        _detail("flag", flag.code if is_told else f"{flag.code}: {flag.message}")
    for caveat in _caveats(episode.lock):
        _detail("note", caveat)
    _detail("record", str(episode.folder))


def _figures(named: dict[str, float]) -> str:
    first = list(named.items())[:_MOST_METRICS]
    return ", ".join(f"{one_line(name):.60} {value:g}" for name, value in first)


def _usage(usage: Usage) -> str:
    tokens = "unknown tokens"
    if usage.input_tokens is not None:
        sent = f"{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached)"
        tokens = f"{sent}, {usage.output_tokens:,} out"
    return f"{counted(usage.model_calls, 'call')}, {tokens}, cost {dollars(usage.cost_usd)}"


def _caveats(lock: RunLock) -> list[str]:
    caveats = {f"cold-booted: {m.cold_boot_reason}" for m in lock.machines if m.cold_boot_reason}
    if lock.host and lock.host.accelerator == "tcg":
        but = ", but the agent's was not" if lock.agent.model else ""
        caveats.add(f"emulated, so the task's own deadlines were x{lock.host.time_factor:g}{but}")
    if lock.gateway and lock.gateway.waited_sec:
        caveats.add(f"the agent's clock stopped for {lock.gateway.waited_sec:g} s of outages")
    caveats |= {f"{each.by} did: {each.action}" for each in lock.interventions if each.by}
    caveats |= {f"a stand-in for {name}" for m in lock.machines for name in m.image.stand_ins}
    caveats |= {f"{key} left the grader unguarded" for key in lock.waived}
    if lock.regrade:
        caveats.add(f"a regrade of {lock.regrade.episode_id}")
    return sorted(caveats)


def report_validation(report: Validation, folder: Path, as_json: bool) -> NoReturn:
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        for task in report.tasks:
            verdict, colour = ("passed", "green") if task.passed else ("failed", "red")
            say(f"{verdict}  {task.name}", colour)
            solved = f"oracle {_reward(task.oracle)}" if task.has_reference else "no reference"
            _detail("rewards", f"untouched {_reward(task.untouched)}, {solved}")
            if found := task.measured:
                recorded = "null" if found.anchor is None else f"{found.anchor:g}"
                _detail("metric", f"{found.metric} measured {found.value:.6g}, anchor {recorded}")
            for failure in task.failures:
                _detail("cause", f"{failure.code}: {failure.message}")
        say(f"written to {folder / validation.FILE}")
    finish(ExitStatus.OK if all(task.passed for task in report.tasks) else ExitStatus.INCOMPLETE)


def _reward(attempt: Attempt | None) -> str:
    return f"{attempt.rewards['reward']:g}" if attempt and attempt.rewards else "none"


def _detail(label: str, text: str) -> None:
    """Every further line is indented, so a guest's output cannot pose as one of ours."""
    first, _, rest = text.partition("\n")
    say(f"  {label + ':':<9}{first}" + (f"\n{indent(rest, ' ' * 11 + '| ')}" if rest else ""))
