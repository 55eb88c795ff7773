"""The class that the graders of `task.yaml` use, and how the engine reads what it writes."""

import json

import pytest

from ale_verify import CheckResult, ConfigurationError, JudgeError, Verification, checks
from appliance.episode.verdict import read_named_rewards
from appliance.errors import GraderError


@pytest.fixture
def verification(tmp_path, monkeypatch):
    monkeypatch.setenv("ALE_VERDICT_PATH", str(tmp_path / "rewards.json"))
    monkeypatch.setenv("ALE_VERIFICATION_PATH", str(tmp_path / "verification.json"))
    return Verification()


def test_criteria_and_their_means_are_the_rewards(verification, tmp_path):
    verification.check("a", checks.numeric(1, 1), weight=3)
    verification.check("b", CheckResult(0.2, "far off"))
    verification.stat("size", 7)
    assert verification.aggregate("quality") == 0.8
    verification.aggregate("overall", inputs=["quality", "b"])
    verification.write()
    verdict = read_named_rewards(tmp_path)
    assert verdict.rewards == {"a": 1, "b": 0.2, "quality": 0.8, "overall": 0.5}
    assert (verdict.reward, verdict.metrics) == (0.5, {"size": 7})
    assert [each["method"] for each in verdict.verification["aggregates"]] == [
        "weighted_mean",
        "mean",
    ]

    (tmp_path / "rewards.json").write_text(json.dumps({"rewards": {"overall": 1}, "metrics": {}}))
    with pytest.raises(GraderError, match="disagree"):
        read_named_rewards(tmp_path)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda v: v.stat("a", 1),
        lambda v: v.stat("b", float("nan")),
        lambda v: v.check("b", CheckResult(2)),
        lambda v: v.check("b", CheckResult(1), weight=-1),
        lambda v: v.aggregate("b", inputs=["absent"]),
        lambda v: (v.write(), v.write()),
    ],
)
def test_a_graders_mistake_raises(verification, mistake):
    verification.check("a", CheckResult(1))
    with pytest.raises(ConfigurationError):
        mistake(verification)


def test_a_judge_leaves_no_verdict(verification, tmp_path):
    verification.check("a", CheckResult(1))
    with pytest.raises(JudgeError):
        verification.judge("llm", "tone", prompt="Is it kind?")
    with pytest.raises(ConfigurationError):
        verification.write()
    assert not (tmp_path / "rewards.json").exists()
