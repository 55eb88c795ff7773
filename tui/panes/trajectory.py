"""The trajectory, step by step as it happens."""

from textual.app import ComposeResult
from textual.content import Content

from appliance import api
from appliance.text import brief, dollars
from tui import cells
from tui.feed import Feed
from tui.panes.base import Pane

_SYSTEM_CHARS = 400


class Trajectory(Pane):
    title = "Steps"

    def __init__(self, stored: api.Stored) -> None:
        super().__init__(stored)
        self._events = api.TraceReader(stored.folder / api.events.FILE)
        self._has_begun = False

    def compose(self) -> ComposeResult:
        yield Feed("The agent has not started.")

    def catch_up(self, row: api.EpisodeRow) -> None:
        """From the events, whose texts are cut short; or from the file, as a regrade has none."""
        for event in self._events.news():
            if event["kind"] == "step":
                self._has_begun = True
                self._step(event["step"])
            elif event["kind"] == "observation":
                self._result(event["observation"])
        if not (self._has_begun or row.live):
            self._has_begun = True
            for step in self.stored.document(api.trajectory.FILE).get("steps", ()):
                self._step(step)

    def _step(self, step: api.Json) -> None:
        feed, source, used = self.query_one(Feed), step["source"], step.get("metrics", {})
        figures = (
            used and f"  {brief(used['prompt_tokens'])} in, {brief(used['completion_tokens'])} out"
        )
        price = f", {dollars(used['cost_usd'])}" if "cost_usd" in used else ""
        colour = {"agent": cells.BUSY, "user": "$text-accent"}.get(source, cells.DIM)
        if step["step_id"] > 1:
            feed.add("")
        feed.add(
            f"{figures or ''}{price}",
            cells.DIM,
            cells.plain(f"{step['step_id']} {source}", f"bold {colour}"),
        )
        edge = cells.plain("│ ", colour)
        if thought := step.get("reasoning_content"):
            feed.add(thought.strip(), f"italic {cells.DIM}", edge)
        if said := api.trajectory.words(step["message"]).strip():
            is_long = source == "system" and len(said) > _SYSTEM_CHARS
            feed.add(
                f"{said[:_SYSTEM_CHARS]}…" if is_long else said,
                cells.DIM * (source == "system"),
                edge,
            )
        for call in step.get("tool_calls", ()):
            name = Content.assemble(edge, cells.plain(f"{call['function_name']:.30} ", cells.BUSY))
            feed.add(api.trajectory.spelt_out(call["arguments"]), "bold", name)
        for result in step.get("observation", {}).get("results", ()):
            self._result(result)

    def _result(self, result: api.Json) -> None:
        said, style = (
            api.trajectory.words(result["content"]).rstrip(),
            cells.WARN if "extra" in result else cells.DIM,
        )
        self.query_one(Feed).add(said, style, cells.plain("└ ", cells.DIM))
