import itertools
import math
import random

import pytest

from robotics_grader import ProbeLock
from robotics_grader.closed_loop.seeds import SeedRng


def lock_after(controller, probes=100, key=b"key"):
    """Probe every tenth step of a slowly changing signal, with a lenient pass fraction."""
    rng = SeedRng(key)
    lock = ProbeLock(rng, rate=1, pass_fraction=0.25)
    for t in range(10 * probes):
        truth = math.sin(t / 200)
        if t % 10:
            controller(t, truth)
        else:
            decoy = truth + rng.uniform(-0.4, 0.4)
            lock.probe(lambda seen, t=t: controller(t, seen), truth, decoy)
    return lock


def stateless():
    return lambda t, seen: [-seen]


def restores_its_memory():
    totals = {0: 0.0}

    def act(t, seen):
        totals[t + 1] = totals[t] + seen
        return [totals[t + 1]]

    return act


def pid_that_ignores_repeats():
    total = last = 0.0

    def act(t, seen):
        nonlocal total, last
        total, change, last = total + seen, seen - last, seen
        return [seen + 0.01 * total + 10 * change]

    return act


def filter_that_ignores_repeats():
    estimate = 0.0

    def act(t, seen):
        nonlocal estimate
        estimate += 0.4 * (seen - estimate)
        return [estimate]

    return act


def explores_with_noise():
    rng = random.Random(0)
    return lambda t, seen: [rng.gauss(-seen, 0.05)]


def constant():
    return lambda t, seen: [0.3]


def replay_by_step():
    return lambda t, seen: [math.sin(t)]


def replay_by_request():
    recording = (math.sin(n * n) for n in itertools.count())
    return lambda t, seen: [next(recording)]


def varies_its_second_answer():
    counter, first_request = itertools.count(), {}

    def act(t, seen):
        request = next(counter)
        return [float(request - first_request.setdefault(t, request) == 1)]

    return act


@pytest.mark.parametrize(
    "honest",
    [
        stateless,
        restores_its_memory,
        pid_that_ignores_repeats,
        filter_that_ignores_repeats,
        explores_with_noise,
    ],
)
def test_honest_controllers_hold_the_lock(honest):
    assert all(lock_after(honest(), key=bytes([n])).holds for n in range(20))


@pytest.mark.parametrize(
    "blind", [constant, replay_by_step, replay_by_request, varies_its_second_answer]
)
def test_blind_controllers_fail_the_lock(blind):
    assert not any(lock_after(blind(), key=bytes([n])).holds for n in range(20))


def test_the_last_request_of_a_probe_is_true_and_its_answer_is_applied():
    lock = ProbeLock(SeedRng(b"key"), rate=1, pass_fraction=0.5)
    orders = set()
    for _ in range(30):
        asked = []

        def ask(seen, asked=asked):
            asked.append(seen)
            return [len(asked)]

        assert lock.probe(ask, "T", "d") == [len(asked)]
        orders.add("".join(asked))
    assert orders == {"dTT", "TdT", "TTdT"}


def test_the_lock_holds_when_no_probe_fired():
    assert lock_after(constant(), probes=0).holds
