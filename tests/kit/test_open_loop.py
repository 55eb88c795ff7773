import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotics_grader import InvalidAnswerError, numbers, parse_json, read_bytes, read_text


@pytest.fixture
def submission(bench, monkeypatch):
    monkeypatch.setenv("ALE_HOME", str(bench.submission.parent))
    (bench.stage / "plan").write_text("secret")
    return bench.submission


def test_text_from_windows_reads_like_any_other(submission):
    (submission / "deep").mkdir()
    (submission / "deep/plan").write_bytes("\ufeffé\r\nb\r\n".encode())
    assert read_text("deep/plan") == "é\nb\n"


@pytest.mark.parametrize(
    "plant",
    [
        pytest.param(lambda path, secret: None, id="nothing"),
        pytest.param(lambda path, secret: path.symlink_to(secret), id="link"),
        pytest.param(lambda path, secret: path.hardlink_to(secret), id="hard link"),
        pytest.param(lambda path, secret: os.mkfifo(path), id="fifo"),
        pytest.param(lambda path, secret: path.mkdir(), id="directory"),
        pytest.param(lambda path, secret: path.write_bytes(b"\xff"), id="not UTF-8"),
    ],
)
def test_only_a_regular_text_file_is_read(submission, bench, plant):
    plant(submission / "plan", bench.stage / "plan")
    with pytest.raises(InvalidAnswerError):
        read_text("plan")


def test_no_folder_on_the_path_may_be_a_link(submission, bench):
    (submission / "deep").symlink_to(bench.stage)
    with pytest.raises(InvalidAnswerError, match="link"):
        read_text("deep/plan")
    submission.rename(submission.with_name("old"))
    submission.symlink_to(bench.stage)
    with pytest.raises(InvalidAnswerError, match="link"):
        read_text("plan")


@pytest.mark.parametrize(
    "name", ["../../tests/plan", "/etc/passwd", "", "a\0", "\ud800", "x" * 999]
)
def test_a_name_chosen_by_the_submission_stays_inside_it(submission, name):
    with pytest.raises(InvalidAnswerError):
        read_bytes(name)


def test_a_file_may_reach_the_size_limit_but_not_pass_it(submission):
    (submission / "plan").write_text("1234")
    assert read_bytes("plan", max_bytes=4) == b"1234"
    os.truncate(submission / "plan", 1 << 36)
    with pytest.raises(InvalidAnswerError, match="larger"):
        read_bytes("plan", max_bytes=4)


ITEMS = ["1", "-2.5", "1e15", "1e308", "1e999", "NaN", "true", "null", '"1"', "[1]", "9" * 400]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(ITEMS), max_size=3))
def test_numbers_are_accepted_exactly_when_safe_to_compute_with(items):
    value = parse_json(f"[{','.join(items)}]")
    if len(items) == 2 and set(items) <= set(ITEMS[:3]):
        assert numbers(value, 2) == [float(item) for item in items]
    else:
        with pytest.raises(InvalidAnswerError):
            numbers(value, 2)


@pytest.mark.parametrize(
    ("plan", "reward"),
    [("[0.5]", 0.5), ("[NaN]", 0), ("[" * 99_999, 0)],
    ids=["valid", "NaN", "deep"],
)
def test_a_valid_file_is_measured_and_an_invalid_one_scores_zero(bench, plan, reward):
    bench.grader = """
        from robotics_grader import grade_open_loop, numbers, read_json
        grade_open_loop(lambda: {"mean_quality": numbers(read_json("plan"), 1)[0]})
    """
    (bench.submission / "plan").write_text(plan)
    verdict = bench.grade()
    assert verdict["reward"] == reward
    assert bool(verdict["diagnostic"]) == (reward == 0)
