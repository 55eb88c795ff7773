"""Run a plan: check that it can work, and then carry it out where it can be watched and steered."""

from appliance.episode.engine import Engine
from appliance.errors import RefusedError
from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.policy.operators import open_to_watchers
from appliance.records.events import Listener
from appliance.runs import control
from appliance.runs.building import build_log
from appliance.runs.live import live_file
from appliance.runs.planning import Plan
from appliance.runs.publishing import publishing
from appliance.runs.readiness import require_ready
from appliance.runs.run import Run, Terms, claim, recall
from appliance.runs.slot import Slot


async def conduct(plan: Plan, state: State, listener: Listener, only: str | None = None) -> Run:
    """With `only`, just that episode's slot is tried again."""
    experiment, slots = plan.experiment, plan.slots()
    await in_thread(recall, plan.folder, slots)
    if only:
        slots = [_forced(slots, only)]
    terms = Terms(experiment.concurrency, experiment.episode_retries, experiment.budget)
    async with Engine(state, plan.policy, allows_stand_ins=experiment.stand_ins) as engine:
        run = Run(engine, plan.folder, slots, terms, listener)
        for agent in {id(s.agent): s.agent for s in slots if s.is_open or only}.values():
            await require_ready(engine, agent, experiment, build_log(listener))
        with claim(plan.folder):
            plan.save()
            await execute_in_view(run, state)
    return run


async def execute_in_view(run: Run, state: State) -> None:
    live_file(run.folder).parent.mkdir(exist_ok=True)
    for folder in (run.folder, live_file(run.folder).parent):
        open_to_watchers(run.engine.policy.sites, folder)
    async with control.listening(run, state) as socket, publishing(run, socket):
        await run.execute()


def _forced(slots: list[Slot], episode: str) -> Slot:
    for slot in slots:
        if slot.record and slot.record.id == episode and slot.record.reward is None:
            slot.is_forced = True
            return slot
    raise RefusedError(f"{episode} has a score or a later attempt, or its task has changed since")
