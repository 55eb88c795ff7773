"""The verdict, and the RunLock with its signature checked."""

import json

from textual import work
from textual.app import ComposeResult

from appliance import api
from appliance.text import brief, counted, dollars
from tui import cells
from tui.cells import label
from tui.feed import Feed
from tui.panes.base import Pane

_SHOWN_APART = ("anchor", "anchor_recorded", "full_at", "ratio")

_MOST_REWARDS = 40


class _OnceSigned(Pane):
    waiting = ""
    _is_shown = False

    def compose(self) -> ComposeResult:
        yield Feed(self.waiting, follows=False)

    def catch_up(self, row: api.EpisodeRow) -> None:
        if not self._is_shown and self.stored.is_signed:
            self._is_shown = True
            try:
                self.show(self.query_one(Feed))
            except api.AleError as error:
                self.query_one(Feed).add(str(error), cells.BAD)

    def show(self, feed: Feed) -> None:
        raise NotImplementedError


class Verdict(_OnceSigned):
    waiting = "Not graded yet."

    def show(self, feed: Feed) -> None:
        result, metric = self.stored.result, self.stored.lock.task.metric
        metrics, reward = result.metrics, result.reward
        feed.add("", label=label("status") + cells.state(result.status))
        if reward is None:
            feed.add("none: a broken run is not a zero", cells.DIM, label("reward"))
        else:
            feed.add(
                "",
                label=label("reward")
                + cells.reward(reward).pad_right(2)
                + cells.bar(reward, 30, cells.GOOD),
            )
        for name, value in list((result.rewards or {}).items())[:_MOST_REWARDS]:
            if name != "reward":
                feed.add(f"{name} = {value:g}", label=label(""))
        for step in self.stored.lock.steps:
            scores = list((step.rewards or {}).items())[:_MOST_REWARDS]
            said = ", ".join(f"{name} {value:g}" for name, value in scores)
            feed.add(f"{step.name}: {said or 'not graded'}", label=label("step"))
        if metric in metrics:
            feed.add(f"{metric} = {metrics[metric]:.6g}", "bold", label("metric"))
        for name, about in (
            ("anchor", "what the reference solution measured"),
            ("ratio", "against the anchor"),
            ("full_at", "the ratio that earns a reward of 1"),
        ):
            if name in metrics:
                feed.add(about, cells.DIM, label(name) + cells.plain(f"{metrics[name]:<10.4g}"))
        self._explain(feed)
        feed.add("")
        for name, value in metrics.items():
            if name not in (metric, *_SHOWN_APART):
                feed.add(f"{value:.6g}", "", label(name, 30))

    def _explain(self, feed: Feed) -> None:
        result = self.stored.result
        if usage := result.usage:
            used = f"{brief(usage.total_tokens)} tokens, cost {dollars(usage.cost_usd)}"
            feed.add(f"{counted(usage.model_calls, 'call')}, {used}", "", label("model"))
        if result.failure:
            feed.add(result.failure.message, cells.WARN, label("cause"))
        for flag in result.flags:
            feed.add(f"{flag.code}: {flag.message}", cells.WARN, label("flag"))
        if diagnostic := self.stored.document("verification.json").get("diagnostic"):
            feed.add(str(diagnostic), "", label("grader"))


class RunLock(_OnceSigned):
    waiting = "It is signed when the episode ends."

    def show(self, feed: Feed) -> None:
        feed.if_empty = "Checking the signature…"
        self._verify(feed)

    @work(thread=True)
    def _verify(self, feed: Feed) -> None:
        checked = api.verify(self.stored.folder)
        self.app.call_from_thread(self._tell, feed, checked)

    def _tell(self, feed: Feed, checked: api.Verification) -> None:
        if checked.problems:
            feed.add("✗ This record does not verify", f"bold {cells.BAD}")
            for problem in checked.problems:
                feed.add(f"{problem.file}: {problem.what}", cells.BAD)
            return
        feed.add(
            f"✓ Signed by the trusted key {checked.key_id!s:.12}, and nothing has changed",
            f"bold {cells.GOOD}",
        )
        parts = sorted(
            f"{p.name}/" if p.is_dir() else p.name
            for p in self.stored.folder.iterdir()
            if not p.name.endswith(".dsse.json")
        )
        feed.add(f"{counted(checked.files, 'file')}: {', '.join(parts)}", "", label("covers"))
        feed.add(
            "the snapshot and the images by their digests only; not the run as a whole",
            cells.DIM,
            label(""),
        )
        for name, said in _essentials(self.stored):
            feed.add(said, "", label(name))
        feed.add("")
        feed.add(
            json.dumps(self.stored.document(api.runlock.FILE), indent=2, ensure_ascii=False),
            cells.DIM,
        )


def _essentials(stored: api.Stored) -> list[tuple[str, str]]:
    lock = stored.lock
    networks = ", ".join(f"{phase} {rule.mode}" for phase, rule in lock.networks.items())
    facts = {
        "task": f"{lock.task.name}  {lock.task.content_digest:.19}",
        "agent": f"{lock.agent.harness} {lock.agent.version}  {lock.agent.model or ''}",
        "image": lock.image and f"{lock.image.name}  {lock.image.prepared_identity:.19}",
        "stand-ins": ", ".join(sorted({n for m in lock.machines for n in m.image.stand_ins})),
        "host": lock.host
        and f"{'emulated' if lock.host.accelerator == 'tcg' else 'KVM'}, QEMU {lock.host.qemu}",
        "policy": f"{lock.policy.name}  {lock.policy.digest:.19}",
        "network": networks,
        "graded": f"in {lock.verification.mode} mode",
        "snapshot": lock.snapshot and f"{lock.snapshot.kept}  {lock.snapshot.digest:.19}",
        "regrade of": lock.regrade and lock.regrade.episode_id,
        "operator": ", ".join(
            f"{each.action} by {each.by}" for each in lock.interventions if each.by
        ),
    }
    return [(name, said) for name, said in facts.items() if said]
