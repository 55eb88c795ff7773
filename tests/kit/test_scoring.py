import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotics_grader import Anchor, ratio_rewards


def score(measured, *anchor, **options):
    return ratio_rewards(Anchor("m", *anchor), {"m": measured}, **options)


@pytest.mark.parametrize(
    ("measured", "anchor", "ratio", "reward"),
    [
        (472.0722336800792, ("higher", 472.07, 0.825), 1.0000047316713183, 1),
        (0.53997, ("higher", 0.98355, 0.98), 0.549001, 0.56),
        (9, ("higher", 1), 1.5, 1),
        (0, ("higher", 1), 0, 0),
        (4, ("lower", 2), 0.5, 0.5),
        (0, ("lower", 2), 1.5, 1),
        (math.inf, ("lower", 2), 0, 0),
        (0.994, ("higher", 1), 0.994, 0.99),
        (0.995, ("higher", 1), 0.995, 1),
        (0.004, ("higher", 1), 0.004, 0),
    ],
)
def test_the_scoring_table(measured, anchor, ratio, reward):
    verdict = score(measured, *anchor)
    assert verdict.metrics["ratio"] == pytest.approx(ratio)
    assert verdict.reward == reward
    assert ("m" in verdict.metrics) == math.isfinite(measured)


def test_a_null_anchor_reports_the_measured_value_and_earns_nothing():
    verdict = score(7, "higher", None)
    assert verdict.reward == 0
    assert verdict.metrics == {"m": 7, "ratio": 0, "reward_exact": 0, "anchor_recorded": 0}


def test_a_failed_match_lock_earns_nothing():
    assert score(1, "higher", 1, match_lock_ok=False).reward == 0


@pytest.mark.parametrize(
    ("measured", "anchor"),
    [
        (1, ("higher", 0)),
        (1, ("higher", "1")),
        (1, ("higher", True)),
        (1, ("sideways", 1)),
        (1, ("higher", 1, 0)),
        (1, ("higher", 1, 1.6)),
        (-1, ("lower", 1)),
        (math.nan, ("lower", 1)),
        (math.inf, ("higher", 1)),
    ],
)
def test_a_broken_task_gets_no_score(measured, anchor):
    with pytest.raises(SystemExit, match="task error"):
        score(measured, *anchor)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.floats(0, 1e308), min_size=2, max_size=2).map(sorted),
    st.floats(1e-300, 1e300),
    st.floats(1e-3, 1.5),
)
def test_a_better_result_never_earns_less(pair, value, full_at):
    small, large = (score(measured, "higher", value, full_at).reward for measured in pair)
    assert 0 <= small <= large <= 1
    small, large = (score(measured, "lower", value, full_at).reward for measured in pair)
    assert 1 >= small >= large >= 0


@pytest.mark.parametrize(
    ("anchor", "rules", "named"),
    [
        ([], {}, "anchor.json"),
        ({"metric": "other"}, {}, "other"),
        ({"metric": "m"}, {"epsiodes": 3}, "epsiodes"),
        ({"metric": "m"}, {"episodes": "3"}, "episodes"),
        ({"metric": "m"}, {"episodes": 0}, "episodes"),
        ({"metric": "m"}, {"max_file_mb": 1.5}, "max_file_mb"),
    ],
)
def test_a_mistake_in_the_graders_files_is_named(bench, anchor, rules, named):
    bench.anchor, bench.rules = anchor, rules
    bench.grader = "import robotics_grader as kit; kit.grade_open_loop(lambda: {'m': 1})"
    finished = bench.run()
    assert finished.returncode == 1
    assert finished.stderr.startswith("task error")
    assert named in finished.stderr
