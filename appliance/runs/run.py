"""A run: fill its slots as the host has room, retry what the host broke, and keep to its budget."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from appliance.episode import equipment
from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.phases import run_episode
from appliance.errors import AleError, RefusedError
from appliance.host import locks
from appliance.host.threads import in_thread, to_completion
from appliance.records import envelope
from appliance.records.events import Event, Listener
from appliance.records.result import Status
from appliance.records.sealing import seal_interrupted
from appliance.records.summary import Summary, read_summary, standing
from appliance.runs import regrading
from appliance.runs.capacity import Need, Ticket, require_fits
from appliance.runs.experiment import RunBudget
from appliance.runs.slot import Slot

_ASK_AGAIN_SEC = 0.1
_MOST_FAULTS_IN_A_ROW = 12


@dataclass(frozen=True)
class Terms:
    concurrency: int | None = None
    retries: int = 0
    budget: RunBudget = field(default_factory=RunBudget)


@dataclass
class Attempt:
    slot: Slot
    episode: Episode
    work: asyncio.Task[None]


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Only one process at a time runs a run."""
    folder.mkdir(parents=True, exist_ok=True)
    with locks.if_free(folder) as is_ours:
        if not is_ours:
            raise RefusedError(f"{folder} is running already; `ale tui` shows it")
        yield


def recall(folder: Path, slots: list[Slot]) -> list[Summary]:
    """Give each slot its record from before. Returns every record of the run."""
    signed = (file.parent for file in folder.glob(f"*/{envelope.FILE}"))
    records = list(filter(None, map(read_summary, signed)))
    by_slot = {record.slot: record for record in standing(records)}
    for slot in slots:
        slot.record = by_slot.get(slot.id)
    return records


class Run:
    def __init__(
        self, engine: Engine, folder: Path, slots: list[Slot], terms: Terms, listener: Listener
    ) -> None:
        self.folder = folder
        self.slots = slots
        self.queue: deque[Slot] = deque()
        self.running: dict[str, Attempt] = {}
        self.listeners = [listener]
        self.finished = 0
        self.is_held = False
        self.waiting_for: str | None = None
        self.stopped_because: str | None = None
        self.engine = engine
        self._terms = terms
        self._spent_before = 0.0
        self._tokens_before = 0
        self._faults_in_a_row = 0
        self._changed = asyncio.Event()
        self._fault: BaseException | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._needs: dict[str, Need] = {}
        for name, slot in {slot.task.name: slot for slot in slots}.items():
            equipment.require_available(slot.task, engine)
            keeps_memory = slot.retention.keep == "memory"
            self._needs[name] = Need.of(slot.task, engine, keeps_memory=keeps_memory)
            require_fits(slot.task, self._needs[name], engine.state)

    async def execute(self) -> None:
        """If cancelled, this returns once the episodes under way are signed as cancelled."""
        try:
            await in_thread(self._take_stock)
            await self._dispatch()
        except asyncio.CancelledError as stop:
            self.stop(next(iter(stop.args), "the caller"))
        finally:
            self.stop(self.stopped_because)
            if self.running:
                await to_completion(asyncio.wait([each.work for each in self.running.values()]))
        if self._fault:
            raise self._fault

    def hold(self, is_held: bool) -> None:
        self.is_held = is_held
        self._changed.set()

    def stop(self, why: str | None, *, spare_finished_agents: bool = False) -> None:
        self.stopped_because = self.stopped_because or why
        for attempt in self.running.values():
            is_past_agent = attempt.episode.events.phase in ("evidence", "verify", "result")
            if not (spare_finished_agents and is_past_agent):
                self.cancel(attempt, why or "the run's end")
        self._changed.set()

    def cancel(self, attempt: Attempt, by: str) -> None:
        async def resume_and_cancel() -> None:
            with suppress(AleError):  # a paused machine could not be cleared up
                await attempt.episode.steering.resume(None)
            if not attempt.work.cancelling():
                attempt.work.cancel(by)

        self._chores.add(chore := asyncio.create_task(resume_and_cancel()))
        chore.add_done_callback(self._chores.discard)

    def retry(self, slot: Slot) -> None:
        """An episode with a score is never run again: that would let an operator pick scores."""
        if slot in self.queue or any(each.slot is slot for each in self.running.values()):
            raise RefusedError("it is queued or running already")
        if slot.record and slot.record.reward is not None:
            raise RefusedError(
                "it has a score, so it cannot be retried; regrade it if that is wrong"
            )
        self.queue.appendleft(slot)
        self._changed.set()

    @property
    def spent(self) -> tuple[float, int]:
        """Dollars and tokens, as far as they are known, of every attempt."""
        used = [usage for each in self.running.values() if (usage := each.episode.usage)]
        tokens = sum(usage.total_tokens or 0 for usage in used)
        cost = sum(usage.cost_usd or 0 for usage in used)
        return self._spent_before + cost, self._tokens_before + tokens

    def _take_stock(self) -> None:
        for folder in self.folder.glob("*/"):
            if not (folder / envelope.FILE).exists():
                with locks.if_free(folder) as is_abandoned:  # a regrade may be at work there
                    if is_abandoned:
                        seal_interrupted(folder, self.engine.signing_key)
        for record in recall(self.folder, self.slots):
            self._charge(record)
        self.queue += (slot for slot in self.slots if slot.is_open or slot.is_forced)

    async def _dispatch(self) -> None:
        ticket: Ticket | None = None
        with ExitStack() as stack:
            stack.callback(lambda: ticket.close() if ticket else None)
            while self.running or (self.queue and not self.stopped_because):
                self._changed.clear()
                self._keep_to_budget()
                need = self._needs[self.queue[0].task.name] if self._may_start() else None
                if ticket and ticket.need != need:
                    ticket.close()
                    ticket = None
                ticket = ticket or (Ticket(self.engine.state, need) if need else None)
                self._wait_for(ticket.obstacle() if ticket else None)
                if ticket and not self.waiting_for:
                    self._start(self.queue.popleft(), ticket)
                    ticket = None
                    await asyncio.sleep(0)  # so that a cancellation finds it under way
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ASK_AGAIN_SEC if ticket else None):
                        await self._changed.wait()

    def _wait_for(self, obstacle: str | None) -> None:
        """With nothing of its own running, a run would seem to hang."""
        if obstacle and obstacle != self.waiting_for and not self.running:
            with suppress(OSError):
                self.listeners[0](Event(self.folder.name, "waiting", None, {"for": obstacle}))
        self.waiting_for = obstacle

    def _may_start(self) -> bool:
        has_place = len(self.running) < (self._terms.concurrency or len(self.slots))
        return bool(self.queue) and has_place and not (self.is_held or self.stopped_because)

    def _start(self, slot: Slot, ticket: Ticket) -> None:
        """Once the agent has finished, its work is graded again rather than done again."""
        work = None
        if slot.record and slot.record.has_snapshot:
            with suppress(AleError):
                first = self.folder / (slot.record.regrade_of or slot.record.id)
                episode, work = regrading.prepare(self.engine, first, slot.task, self._hear, ticket)
        if not work:
            folder = slot.new_folder(self.folder)
            episode = Episode(self.engine, slot.task, slot.agent.identity, folder, self._hear)
            episode.note(slot=slot.id, task_set=slot.task_set)
            work = run_episode(episode, slot.agent, slot.retention)
        attempt = self.running[episode.id] = Attempt(slot, episode, asyncio.create_task(work))
        attempt.work.add_done_callback(lambda _: self._finish(attempt, ticket))

    def _finish(self, attempt: Attempt, ticket: Ticket) -> None:
        ticket.close()
        slot, record = attempt.slot, read_summary(attempt.episode.folder)
        del self.running[attempt.episode.id]
        self.finished += 1
        self._changed.set()
        if not attempt.work.cancelled() and (fault := attempt.work.exception()):
            self._fault = fault  # an episode raises only if its record could not be written
            self.stop("a record that could not be written")
        if not record:
            return
        slot.record = record
        self._charge(record)
        is_fault = record.status == Status.ENV_ERROR
        self._faults_in_a_row = self._faults_in_a_row + 1 if is_fault else 0
        if self._faults_in_a_row >= _MOST_FAULTS_IN_A_ROW:
            self.stopped_because = f"{self._faults_in_a_row} infrastructure failures in a row"
        if is_fault and slot.retries < self._terms.retries:
            slot.retries += 1
            self.queue.append(slot)

    def _charge(self, record: Summary) -> None:
        self._spent_before += record.cost or 0
        self._tokens_before += record.tokens or 0

    def _keep_to_budget(self) -> None:
        """Agents that it cuts short are cancelled, not graded: their scores would not be theirs."""
        budget = self._terms.budget
        for spent, most in zip(
            self.spent, (budget.max_cost_usd, budget.max_total_tokens), strict=True
        ):
            if most and spent >= most and not self.stopped_because:
                self.stop("the run's budget", spare_finished_agents=True)

    def _hear(self, event: Event) -> None:
        if event.kind == "call":
            self._changed.set()
        for listener in self.listeners:
            listener(event)
