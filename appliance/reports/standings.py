"""From episodes to a report's rows. Unlike things are kept apart, or else a note says so."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from appliance.records.summary import Summary, agent_label, standing, task_version
from appliance.reports import estimates
from appliance.reports.estimates import Estimate
from appliance.taskspec.sets import Scoring, TaskSet
from appliance.text import counted

LABELS = ("platform", "stage", "domain", "mode")


@dataclass(frozen=True)
class Scores:
    tasks: int
    tasks_run: int
    tasks_passed: int
    """In at least one episode."""
    pass_rate: Estimate
    score: Estimate
    ratio: Estimate


@dataclass(frozen=True)
class Best:
    value: float
    bar: float


@dataclass(frozen=True)
class Row:
    task_set: str | None
    harness: str
    model: str | None
    effort: str | None
    conditions: str
    scores: Scores
    pass_at: dict[int, float]
    common_k: int
    """The largest k that every row of its table has."""
    scored: int
    unscored: dict[str, int]
    flagged: int
    cost_usd: float | None
    tokens: float | None
    agent_sec: float | None
    """Each of the three is a mean for one scored episode, and None if unknown."""
    by: dict[str, dict[str, Scores]]
    """By each of LABELS, and by task."""
    best: dict[str, Best]
    """By task, of those that have a bar."""
    notes: list[str]

    @property
    def agent(self) -> str:
        label = agent_label(self.harness, self.model, self.effort)
        return f"{label} ({self.conditions})" if self.conditions else label


@dataclass(frozen=True)
class _Field:
    """The tasks over which the rows of one table are compared."""

    title: str | None
    cap: float
    groups: dict[str, dict[str, list[str]]]
    tasks: list[str]
    """Without fixtures, unless there is nothing else."""
    versions: dict[str, set[str]]


def rank(
    records: Iterable[Summary], sets: Mapping[str, TaskSet], planned: Iterable[str] = ()
) -> list[Row]:
    """`sets` are by digest. Outside a set, the tasks are `planned` and all that any row has run."""
    by_set: dict[str | None, list[Summary]] = defaultdict(list)
    for record in standing(records):
        by_set[record.task_set].append(record)
    rows = []
    for digest, members in by_set.items():
        field = _field(members, sets.get(digest or ""), () if digest else planned, digest)
        by_agent: dict[tuple[str, str | None, str | None], list[Summary]] = defaultdict(list)
        for record in members:
            by_agent[record.harness, record.model, record.effort].append(record)
        table = [_row(each, field) for own in by_agent.values() for each in _by_conditions(own)]
        ks = [row.pass_at.keys() for row in table if row.pass_at]
        common = max(k for k in ks[0] if all(k in each for each in ks)) if ks else 0
        rows += [replace(row, common_k=common) for row in table]
    return sorted(rows, key=lambda row: (row.task_set or "", -row.scores.score.value, row.agent))


def as_members(records: Iterable[Summary], task_set: TaskSet) -> list[Summary]:
    """Those that are of the set's own versions of its tasks, whether or not they were run as it."""
    versions = {
        (m.name, task_version(m.spec_hash, m.content_digest, m.assets_digest))
        for m in task_set.tasks
    }
    return [
        record._replace(task_set=task_set.digest, is_private=record.is_private or task_set.private)
        for record in records
        if (record.task, record.task_version) in versions
    ]


def _by_conditions(records: list[Summary]) -> Iterator[list[Summary]]:
    """One that broke before it had a machine has no conditions, and goes with the most."""
    groups: dict[str, list[Summary]] = defaultdict(list)
    usual = Counter(r.conditions for r in records if r.reward is not None or r.conditions)
    for record in records:
        is_unknown = record.reward is None and not record.conditions and usual
        conditions = usual.most_common(1)[0][0] if is_unknown else record.conditions
        groups[conditions].append(record._replace(conditions=conditions) if is_unknown else record)
    return iter(groups.values())


def _field(
    records: list[Summary], task_set: TaskSet | None, planned: Iterable[str], digest: str | None
) -> _Field:
    labels = {record.task: record.labels for record in records}
    described = {task: json.loads(text) for task, text in labels.items()}
    if task_set:
        described = {member.name: member.labels for member in task_set.tasks}
    everything = sorted({*described, *planned})
    tasks = [task for task in everything if "fixture" not in described.get(task, {})] or everything
    groups: dict[str, dict[str, list[str]]] = {label: defaultdict(list) for label in LABELS}
    for task in tasks:
        for label in LABELS:
            for name in described.get(task, {}).get(label, ()):
                groups[label][name].append(task)
    groups["task"] = {task: [task] for task in everything}
    versions = defaultdict(set)
    for m in task_set.tasks if task_set else ():
        versions[m.name].add(task_version(m.spec_hash, m.content_digest, m.assets_digest))
    for record in records:
        if record.reward is not None:
            versions[record.task].add(record.task_version)
    title = task_set.title if task_set else digest and f"{digest:.19}, whose file is missing"
    return _Field(title, (task_set.scoring if task_set else Scoring()).cap, groups, tasks, versions)


def _row(records: list[Summary], field: _Field) -> Row:
    first, scored = records[0], [record for record in records if record.reward is not None]
    rewards: dict[str, list[float]] = defaultdict(list)
    ratios: dict[str, list[float]] = defaultdict(list)
    for record in scored:
        rewards[record.task].append(record.reward or 0)
        ratios[record.task].append(max(0, min(record.ratio or 0, field.cap)))

    def scores(tasks: Sequence[str]) -> Scores:
        earned = [rewards[task] for task in tasks]
        ratio = estimates.macro_mean([ratios[task] for task in tasks], field.cap)
        return Scores(
            len(tasks),
            sum(map(bool, earned)),
            sum(1 in each for each in earned),
            estimates.pass_rate(earned),
            estimates.macro_mean(earned, 1),
            ratio,
        )

    return Row(
        task_set=field.title,
        harness=first.harness,
        model=first.model,
        effort=first.effort,
        conditions=first.conditions,
        scores=scores(field.tasks),
        pass_at=estimates.pass_at([rewards[task] for task in field.tasks]),
        common_k=0,
        scored=len(scored),
        unscored=dict(Counter(record.status for record in records if record.reward is None)),
        flagged=sum(bool(record.flags) for record in records),
        cost_usd=_mean([record.cost for record in scored]),
        tokens=_mean([record.tokens for record in scored]),
        agent_sec=_mean([record.agent_sec for record in scored if record.agent_sec is not None]),
        by={
            label: {name: scores(tasks) for name, tasks in sorted(named.items())}
            for label, named in field.groups.items()
            if named
        },
        best=_best(scored),
        notes=list(_notes(scored, field)),
    )


def _best(scored: list[Summary]) -> dict[str, Best]:
    found = [(r.task, r.measured, r.bar) for r in scored if r.measured is not None and r.bar]
    return {task: Best(value, bar) for task, value, bar in sorted(found)}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None


def _notes(scored: list[Summary], field: _Field) -> Iterator[str]:
    ran = {record.task for record in scored}
    if missing := len(set(field.tasks) - ran):
        yield f"{counted(missing, 'task')} of {len(field.tasks)} with no score, counted as 0"
    if mixed := sorted(task for task in ran if len(field.versions[task]) > 1):
        more = f" and {len(mixed) - 3} more" if len(mixed) > 3 else ""
        yield f"this table mixes different versions of {', '.join(mixed[:3])}{more}"
    if len(versions := {record.harness_version for record in scored}) > 1:
        yield f"mixes {len(versions)} versions of the harness"
    if len(terms := {record.terms for record in scored}) > 1:
        yield f"mixes {len(terms)} different policies, limits or servers"
    if regraded := sum(bool(record.regrade_of) for record in scored):
        yield f"{counted(regraded, 'score')} from a regrade"
