"""The docking task: adapting to the faults docks, and nothing less does."""

import copy
import importlib
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.native import NativeTask

TASK = Path(__file__).parents[2] / "tasks/space/fault_adaptive_spacecraft_docking"
CONTROLLERS = Path(__file__).with_name("docking")
COAST = [0.0] * 6


@pytest.fixture(scope="module")
def code():
    """The task's modules, imported for this file alone: other tasks have a `simulator` too."""

    def forget():
        for name in list(sys.modules):
            if name.partition(".")[0] in ("simulator", "autopilot", "fixed_wiring"):
                del sys.modules[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        for folder in (TASK / "environment/setup/payload", TASK / "solution", CONTROLLERS):
            patch.syspath_prepend(folder)
        forget()
        yield SimpleNamespace(
            simulation=importlib.import_module("simulator.simulation"),
            Simulation=importlib.import_module("simulator").Simulation,
            Thrusters=importlib.import_module("simulator.thrusters").Thrusters,
            KeyedRandom=importlib.import_module("simulator.chance").KeyedRandom,
            Pilot=importlib.import_module("autopilot.pilot").Pilot,
            allocate=importlib.import_module("autopilot.allocation").allocate,
            fixed_wiring=importlib.import_module("fixed_wiring"),
        )
        forget()


@pytest.fixture
def solved(tmp_path):
    task = NativeTask(TASK, tmp_path)
    task.solve()
    return task


@pytest.fixture
def no_faults(code, monkeypatch):
    monkeypatch.setattr(code.simulation, "FAULT_DISTANCES_M", ())


def flight(simulation, pilot):
    """Fly the episode, and yield the pilot after each step."""
    while not simulation.done:
        pilot = pilot.step(simulation.observe())
        simulation.step(pilot.duties)
        yield pilot


def docks(simulation, pilot):
    list(flight(simulation, pilot))
    return simulation.docked


def effects(nozzles):
    return np.array([(a.real, a.imag, turn) for a, turn in (n.full_thrust for n in nozzles)])


def test_the_reference_solution_earns_the_full_reward(solved):
    verdict = solved.grade()
    metrics = verdict["metrics"]
    assert verdict["rewards"] == {"reward": 1.0}
    assert (metrics["episodes"], metrics["episodes_aborted"]) == (48, 0)
    assert metrics["mean_docked"] > 0.9
    assert metrics["probes_passed"] > 0.6 * metrics["probes_total"] > 0
    assert metrics["probes_contradicted"] == 0


@pytest.mark.parametrize("controller", ["nominal", "identified_once"])
def test_assuming_fixed_wiring_scores_under_three_tenths(solved, controller):
    shutil.copy(CONTROLLERS / "fixed_wiring.py", solved.submission)
    (solved.submission / "run.sh").write_text(f"exec python3 fixed_wiring.py {controller}")
    verdict = solved.grade()
    metrics = verdict["metrics"]
    assert (metrics["match_lock_ok"], metrics["episodes_aborted"]) == (1, 0)
    assert metrics["mean_docking_quality"] < 0.3
    assert verdict["rewards"]["reward"] < 0.3


@pytest.mark.usefixtures("no_faults")
def test_the_nominal_controller_docks_when_the_wiring_is_nominal(code):
    for seed in range(10):
        simulation = code.Simulation(seed)
        simulation.thrusters.wiring.sort()
        assert docks(simulation, code.Pilot(code.fixed_wiring.Nominal()))


@pytest.mark.usefixtures("no_faults")
def test_identifying_once_docks_when_nothing_fails(code):
    pilot = code.Pilot(code.fixed_wiring.IdentifiedOnce())
    assert all(docks(code.Simulation(seed), pilot) for seed in range(10))


def test_a_controller_that_ignores_its_observations_fails_the_match_lock(solved):
    answer = json.dumps({"action": COAST})
    (solved.submission / "run.sh").write_text(
        f"echo READY; while read -r _; do echo '{answer}'; done"
    )
    verdict = solved.grade()
    assert (verdict["metrics"]["match_lock_ok"], verdict["metrics"]["episodes_aborted"]) == (0, 0)
    assert verdict["rewards"] == {"reward": 0.0}


def test_practice_over_the_wire_matches_a_flight_with_no_decoys(solved, code):
    command = [sys.executable, "-m", "practice", "--episodes", "4", "--seed", "7"]
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    printed = subprocess.check_output(command, cwd=solved.home, env=path, text=True)
    for seed in range(7, 11):
        simulation = code.Simulation(seed)
        assert docks(simulation, code.Pilot())
        quality = simulation.measure()["docking_quality"]
        assert f"seed {seed}: docking_quality {quality:.4g}," in printed


def test_a_docked_chaser_has_met_both_faults_and_the_reference_noticed(code):
    for seed in range(10):
        simulation = code.Simulation(seed)
        samples = [pilot.model.samples for pilot in flight(simulation, code.Pilot())]
        assert simulation.docked
        assert sum(nozzle.leak > 0 for nozzle in simulation.thrusters.nozzles) == 4
        assert samples[1:].count(0) == 2


def test_a_fault_moves_every_channel_and_leaves_the_chaser_controllable(code):
    # Thrusters that can push both ways along each axis can push in every direction.
    demands = 0.01 * np.vstack([np.eye(3), -np.eye(3)])
    for seed in range(300):
        thrusters = code.Thrusters(seed)
        for _ in range(2):
            before = np.array(thrusters.wiring)
            thrusters.suffer_fault()
            assert (before != thrusters.wiring).all()
            assert sorted(thrusters.wiring) == list(range(6))
        pushes = effects(thrusters.nozzles)
        for wanted in demands:
            assert code.allocate(pushes, wanted) @ pushes == pytest.approx(wanted)


def test_allocation_refuses_a_direction_that_no_thruster_serves(code):
    pushes = effects(code.Thrusters(0).nozzles)
    pushes[:, 2] = abs(pushes[:, 2])
    assert code.allocate(pushes, np.array([0.0, 0.0, -0.01])) is None


def test_every_bit_of_the_seed_and_the_purpose_changes_the_stream(code):
    streams = [(0, "imu"), (0, "camera"), *((1 << bit, "imu") for bit in range(64))]
    draws = [code.KeyedRandom(*stream).random() for stream in streams]
    assert len(set(draws)) == len(streams)
    assert draws == [code.KeyedRandom(*stream).random() for stream in streams]


def test_the_mersenne_twister_plays_no_part(code):
    rng = code.KeyedRandom(1, "scene")
    twister = rng.getstate()[1]
    rng.gauss(0, 1), rng.within(1), rng.randint(1, 3), rng.choice("ab"), rng.sample(range(6), 6)
    assert rng.getstate()[1] == twister
    rng.getrandbits(8)  # the one method that does reach it
    assert rng.getstate()[1] != twister


def test_a_decoy_leaves_the_true_observation_alone(code):
    simulation = code.Simulation(0)
    while not simulation.observe()["pose"]:
        simulation.step(COAST)
    truth = copy.deepcopy(simulation.observe())
    decoy = simulation.perturb(simulation.observe(), random.uniform)
    assert decoy["imu"] != truth["imu"]
    assert decoy["pose"] != truth["pose"]
    assert simulation.observe() == truth


@pytest.mark.parametrize(
    ("field", "error", "docked"),
    [
        ("position", 0.0, True),
        ("position", 0.07, False),
        ("velocity", 0.04, False),
        ("yaw", 0.05, False),
        ("yaw", 2 * np.pi, True),
        ("yaw_rate", 0.03, False),
    ],
)
@pytest.mark.usefixtures("no_faults")
def test_docking_takes_fifteen_steps_within_every_tolerance(code, field, error, docked):
    simulation = code.Simulation(0)
    for _ in range(15):
        assert not simulation.docked
        berth = simulation.target.berth
        simulation.chaser = berth._replace(**{field: getattr(berth, field) + error})
        simulation.step(COAST)
    assert simulation.docked == docked
    quality = simulation.measure()["docking_quality"]
    assert quality == pytest.approx(0.99) if docked else quality <= 0.1


@pytest.mark.parametrize("radius", [1.2, 7.1])
def test_hitting_the_target_or_drifting_away_is_worth_what_an_abort_is(code, radius):
    simulation = code.Simulation(0)
    simulation.chaser = simulation.chaser._replace(position=complex(radius))
    assert simulation.done
    assert simulation.measure() == simulation.forfeit()
    assert simulation.forfeit()["docking_quality"] == 0


def test_duties_are_clipped(code):
    wild, tame = code.Simulation(0), code.Simulation(0)
    wild.step([1e15, -1e15, 2, -1, 0.5, 0])
    tame.step([1, 0, 1, 0, 0.5, 0])
    assert (wild.chaser, wild.fuel) == (tame.chaser, tame.fuel)
