"""Does a bundle agree with itself, and with a task set? Each function is named for its claim."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from appliance.reports.bundles import layout
from appliance.reports.bundles.layout import Entry, Manifest
from appliance.reports.bundles.unpacking import Bundle, Ending, Lock, RejectedError, Verification
from appliance.taskspec.sets import Member, TaskSet

_TOLERANCE = 1e-4
_SCORE_ZERO = ("agent_error", "budget_exceeded", "refused", "timeout")
_NOT_TRIALS = ("cancelled", "env_error", "interrupted", "task_error")


@dataclass
class Findings:
    ratios: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Of each task's trials, re-derived from the set's anchors."""
    not_trials: int = 0
    doubts: set[str] = field(default_factory=set)
    """Why it can be no more than self-reported."""
    conditions: set[str] = field(default_factory=set)
    efforts: set[str] = field(default_factory=set)


def check(bundle: Bundle, manifest: Manifest, task_set: TaskSet) -> Findings:
    """Raises RejectedError."""
    findings = Findings()
    member_hashes(bundle, manifest)
    if manifest.agent.harness in layout.SMOKE_HARNESSES:
        findings.doubts.add(f"scorable_harness: {manifest.agent.harness} is not an agent")
    for entry in manifest.episodes:
        if entry.status == "interrupted" and not entry.members:
            findings.not_trials += 1
            continue
        folder = f"episodes/{entry.episode_id}"
        lock, ending = (
            bundle.record(f"{folder}/lock.json", Lock),
            bundle.record(f"{folder}/result.json", Ending),
        )
        manifest_consistent(manifest, entry, lock, ending)
        verification_consistent(bundle, ending)
        member = task_identity(lock, task_set, findings)
        if ending.status in _NOT_TRIALS:
            findings.not_trials += 1
        elif member:
            agent_phase_present(ending)
            ratio = score_matches_recompute(ending, member, task_set.scoring.cap, findings)
            findings.ratios[member.name].append(ratio)
        _note_conditions(lock, findings)
    return findings


def member_hashes(bundle: Bundle, manifest: Manifest) -> None:
    if len({entry.episode_id for entry in manifest.episodes}) < len(manifest.episodes):
        raise RejectedError("manifest_consistent", "an episode is listed twice")
    listed = {
        f"episodes/{e.episode_id}/{name}": digest
        for e in manifest.episodes
        for name, digest in e.members.items()
    }
    found = {name: digest for name, digest in bundle.hashes.items() if name != layout.MANIFEST}
    if differing := sorted({name for name, _ in listed.items() ^ found.items()}):
        raise RejectedError("member_hashes", f"{differing[0]} is not as the manifest lists it")


def manifest_consistent(manifest: Manifest, entry: Entry, lock: Lock, ending: Ending) -> None:
    task = lock.task
    pairs = {
        "agent": (manifest.agent.model_dump(), lock.agent.model_dump(exclude={"settings"})),
        "task": (
            (entry.task_name, entry.variant, entry.spec_hash, entry.content_digest),
            (task.name, task.variant, task.spec_hash, task.content_digest),
        ),
        "id": (entry.episode_id, ending.episode_id),
        "status": (entry.status, ending.status),
        "rewards": (entry.rewards, ending.rewards),
        "metrics": (entry.metrics, ending.metrics),
    }
    for what, (listed, recorded) in pairs.items():
        if listed != recorded:
            raise RejectedError(
                "manifest_consistent", f"{entry.episode_id}: its {what} is not the manifest's"
            )


def verification_consistent(bundle: Bundle, ending: Ending) -> None:
    if ending.status == "completed":
        graded = bundle.record(f"episodes/{ending.episode_id}/verification.json", Verification)
        scores = {each.name: each.score for each in graded.criteria + graded.aggregates}
        holds = "reward" in scores and (scores, graded.metrics) == (ending.rewards, ending.metrics)
    else:
        holds = (
            ending.status in _SCORE_ZERO + _NOT_TRIALS
            and not ending.rewards
            and bool(ending.failure)
        )
    if not holds:
        raise RejectedError(
            "verification_consistent", f"{ending.episode_id}: its result and its verdict disagree"
        )


def agent_phase_present(ending: Ending) -> None:
    is_regrade = re.search(r"-reverify-[0-9a-f]{6}$", ending.episode_id)
    if is_regrade or not any(span.phase == "agent" for span in ending.phases):
        raise RejectedError(
            "agent_phase_present", f"{ending.episode_id} has no agent's turn of its own"
        )


def task_identity(lock: Lock, task_set: TaskSet, findings: Findings) -> Member | None:
    """The task that it counts for, if any."""
    task = lock.task
    if not (member := task_set.members.get(task.name)):
        findings.doubts.add(f"known_task: {task.name} is not in the set")
        return None
    same_spec = task.spec_hash == member.spec_hash
    same_content = task.content_digest == member.content_digest
    if not (same_spec or same_content):
        raise RejectedError("task_identity", f"{task.name} is not the version in {task_set.title}")
    if not (same_spec and same_content and task.assets_digest in (None, member.assets_digest)):
        drift = "task_content_drift" if same_spec else "engine_schema_drift"
        findings.doubts.add(f"{drift}: {task.name}")
        return None
    return member


def score_matches_recompute(
    ending: Ending, member: Member, cap: float, findings: Findings
) -> float:
    """The trial's ratio."""
    if not ending.rewards:
        return 0
    reward, metrics, anchor = ending.rewards["reward"], ending.metrics, member.anchor
    if not 0 <= reward <= 1:
        raise RejectedError("reward_consistent", f"{ending.episode_id}: a reward of {reward:g}")
    if not anchor:
        return reward
    if metrics.get("anchor_recorded") == 0:
        findings.doubts.add(f"unscored: {member.name} was graded with no anchor")
        return 0
    counts = anchor.metric in metrics and metrics.get("match_lock_ok", 1)
    ratio = anchor.ratio(metrics[anchor.metric], cap) if counts else 0
    if abs(ratio - metrics.get("ratio", -1)) > _TOLERANCE:
        raise RejectedError(
            "score_matches_recompute",
            f"{ending.episode_id}: the anchor gives a ratio of {ratio:.4f}, and not its own",
        )
    exact = min(ratio / anchor.full_at, 1)
    rounded = float(Decimal(str(exact)).quantize(Decimal("0.01"), ROUND_HALF_UP))
    if min(abs(reward - exact), abs(reward - rounded)) > _TOLERANCE:
        raise RejectedError(
            "reward_consistent",
            f"{ending.episode_id}: its ratio gives a reward of {rounded:g}, not {reward:g}",
        )
    return ratio


def _note_conditions(lock: Lock, findings: Findings) -> None:
    if lock.host and lock.host.accelerator == "tcg":
        findings.conditions.add("emulated")
    if lock.image and lock.image.stand_ins:
        findings.conditions.add("stand-in")
    if effort := lock.agent.settings.get("effort"):
        findings.efforts.add(f"{effort!s:.20}")
