"""Runs and their episodes as a watcher lists them: finished, running and queued together."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from appliance.errors import AleError
from appliance.records.summary import Summary, agent_label, standing
from appliance.runs.ledger import Ledger, RunEntry
from appliance.runs.live import LiveEpisode, LiveRun, live_runs
from appliance.runs.manifest import read_manifest

_RESCAN_SEC = 5

Amount = TypeVar("Amount", int, float)


class EpisodeRow(NamedTuple):
    run: str
    id: str
    """Empty while it is queued."""
    task: str
    agent: str
    state: str
    """A status; or `queued`, `paused` or the phase that it is in."""
    reward: float | None = None
    seconds: float = 0
    tokens: int | None = 0
    cost: float | None = 0
    started: float = 0
    flags: str = ""
    is_replaced: bool = False
    has_snapshot: bool = False
    words: str = ""
    """What a search looks in."""
    live: LiveEpisode | None = None


@dataclass(frozen=True)
class RunRow:
    name: str
    state: str
    planned: int
    scored: int
    unscored: int
    running: int
    mean_reward: float | None
    tokens: int | None
    cost: float | None
    changed: float
    agents: str
    waiting_for: str | None


class _Past(NamedTuple):
    """What a run's records add up to."""

    entry: RunEntry
    records: list[Summary]
    standing: list[Summary]
    rewards: list[float]
    tokens: int | None
    cost: float | None
    agents: str


class Overview:
    """`refresh` may run in another thread than the readers, but in only one at a time."""

    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir
        self.live: dict[str, LiveRun] = {}
        self.version = 0
        """Goes up when the finished episodes change."""
        self._ledger: Ledger | None = None
        self._past: dict[str, _Past] = {}
        self._rows: dict[str, tuple[_Past, list[EpisodeRow]]] = {}
        self._plans: dict[tuple[str, int], list[tuple[str, str, str]]] = {}
        self._scanned = 0.0

    def refresh(self, *, trust_the_index: bool = False) -> None:
        if not self._ledger or not (self._past or self._ledger.is_stored):
            self._ledger = Ledger(self.runs_dir)
        live = live_runs(self.runs_dir)
        moved = _progress(live) ^ _progress(self.live)
        if trust_the_index:
            self._load(self._ledger)
        elif time.monotonic() - self._scanned > _RESCAN_SEC + len(self._past) / 200:
            self._ledger.refresh()
            self._scanned = time.monotonic()
            self._load(self._ledger)
        elif moved:
            self._ledger.refresh({name for name, _ in moved})
            self._load(self._ledger)
        self.live = live

    def _load(self, ledger: Ledger) -> None:
        entries = {entry.name: entry for entry in ledger.runs()}
        stale = [
            n for n, entry in entries.items() if n not in self._past or self._past[n].entry != entry
        ]
        if stale or entries.keys() != self._past.keys():
            past = {name: self._past[name] for name in entries.keys() & self._past.keys()}
            self._past = past | {
                name: _add_up(entries[name], ledger.episodes(name)) for name in stale
            }
            self.version += 1

    def records(self, run: str | None = None) -> list[Summary]:
        return [r for name, past in self._past.items() if run in (None, name) for r in past.records]

    def runs(self) -> list[RunRow]:
        """Those that are live first, and then the newest."""
        rows = [self._run(past, self.live.get(name)) for name, past in self._past.items()]
        return sorted(rows, key=lambda row: (row.name not in self.live, -row.changed))

    def episodes(self, run: str | None = None) -> list[EpisodeRow]:
        return self.running(run) + self.finished(run) + self.queued(run)

    def episode(self, run: str, id: str) -> EpisodeRow | None:
        ended = self._finished(self._past[run]) if run in self._past else []
        return next((row for row in chain(self.running(run), ended) if row.id == id), None)

    def running(self, run: str | None = None) -> list[EpisodeRow]:
        chosen = [live for name, live in self.live.items() if run in (None, name)]
        return [_running_row(live, each) for live in chosen for each in live.episodes]

    def finished(self, run: str | None = None) -> list[EpisodeRow]:
        """The newest first."""
        chosen = [past for name, past in self._past.items() if run in (None, name)]
        rows = [row for past in chosen for row in self._finished(past)]
        return sorted(rows, key=lambda row: row.started, reverse=True)

    def queued(self, run: str | None = None) -> list[EpisodeRow]:
        """Of one run, all that it has yet to start; of all, only those of live runs."""
        rows = []
        for name in [run] if run else self.live:
            if past := self._past.get(name):
                live = self.live.get(name)
                taken = {each.slot for each in past.standing} | {
                    e.slot for e in (live.episodes if live else ())
                }
                state = "queued" if live else "not run"
                plan = self._plan(name, live.pid if live else past.entry.changed)
                rows += [
                    EpisodeRow(
                        name, "", task, agent, state, words=f"{task} {agent} {state}".lower()
                    )
                    for slot, task, agent in plan
                    if slot not in taken
                ]
        return rows

    def _plan(self, run: str, edition: int) -> list[tuple[str, str, str]]:
        if (run, edition) not in self._plans:
            self._plans[run, edition] = []
            with suppress(AleError):
                if plan := read_manifest(self.runs_dir / run):
                    self._plans[run, edition] = [
                        (id, plan.tasks[t].name, plan.agents[a].label) for id, t, a in plan.slots()
                    ]
        return self._plans[run, edition]

    def _finished(self, past: _Past) -> list[EpisodeRow]:
        name = past.entry.name
        if name not in self._rows or self._rows[name][0] is not past:
            stands = {record.id for record in past.standing}
            self._rows[name] = past, [_finished_row(r, r.id not in stands) for r in past.records]
        return self._rows[name][1]

    def _run(self, past: _Past, live: LiveRun | None) -> RunRow:
        planned, now = max(past.entry.planned, len(past.standing)), live.episodes if live else []
        is_done = len(past.standing) >= planned and not past.entry.unsigned
        is_done &= not any(r.status in ("cancelled", "env_error") for r in past.standing)
        state = "done" if is_done else "stopped"
        if live:
            state = "held" if live.is_held else "running" if now else "waiting"
        return RunRow(
            name=past.entry.name,
            state=state,
            planned=planned,
            scored=len(past.rewards),
            unscored=len(past.standing) - len(past.rewards),
            running=len(now),
            mean_reward=sum(past.rewards) / len(past.rewards) if past.rewards else None,
            tokens=_total([past.tokens, *(each.tokens for each in now)]),
            cost=_total([past.cost, *(each.cost for each in now)]),
            changed=max(
                (record.finished for record in past.standing), default=past.entry.changed / 1e9
            ),
            agents=past.agents or ", ".join(sorted({each.agent for each in now})),
            waiting_for=live.waiting_for if live else None,
        )


def _running_row(run: LiveRun, live: LiveEpisode) -> EpisodeRow:
    state = "paused" if live.is_paused else live.phase or "provision"
    words = f"{run.run} {live.id} {live.task} {live.agent} {state}".lower()
    used = run.updated - live.started, live.tokens, live.cost
    return EpisodeRow(
        run.run,
        live.id,
        live.task,
        live.agent,
        state,
        None,
        *used,
        live.started,
        words=words,
        live=live,
    )


def _finished_row(r: Summary, is_replaced: bool) -> EpisodeRow:
    names, used = (
        (r.run, r.id, r.task, r.agent, r.status),
        (r.finished - r.started, r.tokens, r.cost),
    )
    words = " ".join((*names, r.flags)).lower()
    return EpisodeRow(
        *names, r.reward, *used, r.started, r.flags, is_replaced, r.has_snapshot, words
    )


def _progress(live: dict[str, LiveRun]) -> set[tuple[str, int]]:
    return {(name, each.finished) for name, each in live.items()}


def _add_up(entry: RunEntry, records: list[Summary]) -> _Past:
    stand = standing(records)
    return _Past(
        entry,
        records,
        stand,
        [record.reward for record in stand if record.reward is not None],
        _total([record.tokens for record in records]),
        _total([record.cost for record in records]),
        ", ".join(
            sorted({agent_label(*each) for each in {(r.harness, r.model, r.effort) for r in stand}})
        ),
    )


def _total(amounts: list[Amount | None]) -> Amount | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None
