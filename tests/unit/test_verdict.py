"""What counts as a verdict."""

import pytest

from appliance.episode.verdict import read_harbor_rewards, read_verdict
from appliance.errors import GraderError


def verdict(folder, reward, verification=None):
    (folder / "reward.json").write_text(reward)
    if verification:
        (folder / "verification.json").write_text(verification)
    return read_verdict(folder)


@pytest.mark.parametrize(
    ("written", "reward"), [("0.994", 0.99), ("0.995", 1), ("0.004", 0), ("0.125", 0.13), ("1", 1)]
)
def test_a_reward_is_rounded_half_up(tmp_path, written, reward):
    assert verdict(tmp_path, f'\ufeff{{"reward": {written}}}\r\n').reward == reward


@pytest.mark.parametrize(
    "text",
    [
        *("", "1", "{}", '{"reward": 0, "reward": 1}', '{"reward": 1, "note": "x"}', "[" * 99999),
        *(
            f'{{"reward": {x}}}'
            for x in ("true", "NaN", "1e999", "1.001", "-0.001", '"1"', "9" * 9999)
        ),
    ],
    ids=lambda text: text[:30],
)
def test_anything_doubtful_is_no_score(tmp_path, text):
    with pytest.raises(GraderError):
        verdict(tmp_path, text)


def test_both_files_must_agree(tmp_path):
    details = '{"reward": 0.5, "metrics": {"ratio": 1, "label": "x", "ok": true}}'
    assert verdict(tmp_path, '{"reward": 0.5}', details).metrics == {"ratio": 1.0}
    with pytest.raises(GraderError, match="disagree"):
        verdict(tmp_path, '{"reward": 0.6}', details)


def test_a_name_that_utf8_cannot_hold_is_made_storable(tmp_path):
    details = r'{"reward": 1, "metrics": {"caf\udce9": 2}}'
    assert verdict(tmp_path, '{"reward": 1}', details).metrics == {"caf?": 2}


@pytest.mark.parametrize(
    ("files", "rewards", "headline"),
    [
        ({"reward.txt": "\ufeff 0.123456\r\n"}, {"reward": 0.123456}, 0.123456),
        ({"reward.txt": "-7"}, {"reward": -7}, -7),
        ({"reward.txt": "1", "reward.json": '{"a": true, "b": 0}'}, {"a": 1, "b": 0}, 0.5),
        ({"reward.json": '{"a": 1, "reward": 0.25}'}, {"a": 1, "reward": 0.25}, 0.25),
    ],
)
def test_harbors_rewards_are_kept_as_they_are(tmp_path, files, rewards, headline):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    verdict = read_harbor_rewards(tmp_path)
    assert (verdict.rewards, verdict.reward) == (rewards, headline)


@pytest.mark.parametrize(
    "files",
    [
        {"rewards.json": '{"reward": 1}'},
        {"reward.txt": ""},
        {"reward.txt": "nan"},
        {"reward.txt": "1\n1\n"},
        {"reward.txt": "1", "reward.json": ""},
        {"reward.json": "{}"},
        {"reward.json": '{"a": "1"}'},
    ],
)
def test_a_doubtful_reward_of_harbors_is_no_verdict(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(GraderError):
        read_harbor_rewards(tmp_path)
