"""Whose fault it is decides the status. Each case is signed and leaves no machine behind."""

import os
import signal
import subprocess

import pytest

from appliance.imaging.image import INITRAMFS
from appliance.vm.daemon import Daemon
from tests.rig import qemu_process

SOLVE = "echo 42 >answer.txt\n"
SOLVE_AND_WAIT = SOLVE + "sync; echo started; sleep 600"


def solver_pid(episode):
    return next(event["pid"] for event in episode.events if event["kind"] == "machine_started")


def test_an_agent_that_fails_is_still_graded(graded, make_task, script):
    episode = graded(
        "run", make_task(), "--agent", script(SOLVE + "echo oops >&2; exit 3"), status=2
    )
    assert episode.outcome == ("agent_error", 1)
    assert episode.cause == "the agent exited with status 3:\noops"


def test_an_agent_that_times_out_is_still_graded_and_got_no_extra_time(graded, make_task, script):
    task = make_task(agent="timeout_sec = 4")
    episode = graded("run", task, "--agent", script(SOLVE + "sleep 600"), status=2)
    assert episode.outcome == ("timeout", 1)
    assert episode.lock["timeouts"]["agent"] == 4
    assert episode.lock["snapshot"]["alive"] == []


def test_a_failed_setup_is_the_tasks_fault(graded, make_task):
    task = make_task({"environment/setup/setup.sh": "echo no fixture >&2; exit 1"})
    episode = graded("run", task, "--agent", "oracle", status=2)
    assert episode.outcome == ("task_error", None)
    assert "no fixture" in episode.cause
    assert not (episode.folder / "reward.json").exists()


def test_an_account_that_the_image_lacks_is_named(graded, make_task):
    episode = graded("run", make_task(agent='user = "robot"'), "--agent", "nop", status=2)
    assert episode.outcome == ("task_error", None)
    assert "no account 'robot'" in episode.cause


@pytest.mark.parametrize(
    ("grader", "cause"),
    [
        (
            "echo '{\"reward\": 1}' >/logs/verifier/reward.json; echo boom; exit 1",
            "status 1:\nboom",
        ),
        ("echo '{\"reward\": 1}' >/logs/verifier/reward.json; sleep 600", "deadline of 3 s"),
        ("true", "wrote no /logs/verifier/reward.json"),
    ],
    ids=["crashes", "hangs", "says nothing"],
)
def test_a_broken_grader_gives_no_score(graded, make_task, policy, grader, cause):
    task = make_task({"tests/test.sh": grader}, verifier="timeout_sec = 3")
    unscaled = policy(emulation_factor=1)
    episode = graded("run", task, "--agent", "oracle", "--policy", unscaled, status=2)
    assert episode.outcome == ("task_error", None)
    assert cause in episode.cause


@pytest.mark.parametrize("mode", ["shared", "separate", "snapshot"])
def test_an_agent_that_breaks_the_grader_scores_zero(graded, make_task, script, mode):
    fragile = """\
        set -e
        [ ! -e /home/user/answer.txt ] || expr "$(cat /home/user/answer.txt)" + 0
        echo '{"reward": 0}' >/logs/verifier/reward.json
    """
    task = make_task({"tests/test.sh": fragile}, mode=mode)
    episode = graded("run", task, "--agent", script("echo garbage >answer.txt"), status=2)
    assert (episode.outcome, episode.flags) == (("agent_error", 0), ["grader_failed"])
    assert "non-integer argument" in episode.cause


def test_an_agent_that_fills_its_disk_scores_zero(graded, make_task, script):
    task = make_task(mode="shared", environment="storage_mb = 256")
    filler = "fallocate -l 1G big; cat /dev/zero >rest; for i in {1..999}; do echo x >$i; done 2>&-"
    episode = graded("run", task, "--agent", script(filler), status=2)
    assert episode.outcome == ("agent_error", 0)


def test_output_and_artifacts_stop_at_the_policys_limits(graded, make_task, script, policy):
    agent = script("head -c 3M /dev/zero; truncate -s 100G answer.txt")
    episode = graded("run", make_task(), "--agent", agent, "--policy", policy(log_mb=1))
    assert (episode.outcome, episode.flags) == (("completed", 0), ["artifacts_incomplete"])
    log = episode.read("logs/agent.stdout")
    assert log.strip("\0").startswith("\n[the rest is over")
    assert log.count("\0") == 1 << 20


def test_a_guests_escape_codes_are_printed_as_text(ale, make_task, script):
    agent = script(r"printf '\033]0;title\007[red]x\nverified'; exit 1")
    printed = ale("run", make_task(mode="shared"), "--agent", agent, status=2).stdout
    assert r"\x1b]0;title\x07[red]x" in printed
    assert "\nverified" not in printed


def test_a_failed_build_names_the_step(graded, make_task):
    dockerfile = "FROM ale-base\nRUN echo the compiler is sad && false\n"
    episode = graded(
        "run", make_task({"environment/Dockerfile": dockerfile}), "--agent", "nop", status=3
    )
    assert episode.outcome == ("task_error", None)
    assert "\nthe compiler is sad" in episode.cause
    assert "the compiler is sad" in episode.read("logs/build.log")


def test_a_guest_that_never_answers_is_the_hosts_fault(
    private_state, ale, graded, make_task, policy
):
    for initramfs in private_state.root.glob(f"images/*/{INITRAMFS}"):
        stored = initramfs.stat()
        initramfs.unlink()
        initramfs.write_bytes(bytes(4096))
        os.utime(initramfs, ns=(stored.st_atime_ns, stored.st_mtime_ns))  # so it passes for sound
    ale.state = private_state.root
    task = make_task(environment="cpus = 3")
    impatient = policy(guest_silence_sec=5)
    episode = graded("run", task, "--agent", "nop", "--policy", impatient, status=2)
    assert episode.outcome == ("env_error", None)
    assert "did not answer for 5 s while booting" in episode.cause
    assert list((private_state.root / "work").iterdir()) == []
    assert str(private_state.root) not in command_lines()


def test_a_guest_that_freezes_is_graded_from_its_snapshot(
    ale, underway, make_task, script, policy, warm_state
):
    process, episode = underway(
        make_task(), "--agent", script(SOLVE_AND_WAIT), "--policy", policy(guest_silence_sec=8)
    )
    name = episode.read("machines/solver.xml").split("<name>")[1].split("<")[0]
    Daemon(warm_state).connection.lookupByName(name).suspend()
    assert process.wait() == 2
    assert (episode.outcome, episode.flags) == (("agent_error", 1), ["guest_unresponsive"])
    assert [machine["role"] for machine in episode.lock["machines"]] == [
        "solver",
        "reader",
        "verifier",
    ]
    episode.assert_signed_and_gone(ale)


@pytest.mark.parametrize(
    ("how", "cause"),
    [(signal.SIGKILL, "ended unexpectedly"), (signal.SIGSTOP, "QEMU did not answer")],
)
def test_losing_qemu_is_not_the_agents_zero(ale, underway, make_task, script, policy, how, cause):
    process, episode = underway(
        make_task(), "--agent", script(SOLVE_AND_WAIT), "--policy", policy(guest_silence_sec=8)
    )
    os.kill(int(qemu_process(solver_pid(episode)).name), how)
    assert process.wait() == 2
    assert episode.outcome == ("env_error", None)
    assert cause in episode.cause
    episode.assert_signed_and_gone(ale)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_episode_and_starts_no_other(ale, underway, make_task, script, how):
    process, episode = underway(
        make_task(), "--agent", script(SOLVE_AND_WAIT), "-n", 2, "--concurrency", 1
    )
    process.send_signal(how)
    process.send_signal(how)
    out, err = process.communicate()
    assert (process.returncode, episode.outcome) == (2, ("cancelled", None))
    assert how.name in out
    assert "Traceback" not in err
    assert list(episode.folder.parent.glob("*/")) == [episode.folder]
    episode.assert_signed_and_gone(ale)


def test_a_signal_ends_a_build_and_its_processes(ale, underway, make_task, tmp_path):
    marker = f"600.{os.getpid()}"
    task = make_task(
        {"environment/Dockerfile": f"FROM ale-base\nRUN echo started; sleep {marker}\n"}
    )
    process, episode = underway(task, "--agent", "nop", log="build.log")
    assert marker in command_lines()
    process.terminate()
    assert (process.wait(), episode.outcome) == (2, ("cancelled", None))
    assert marker not in command_lines()


def command_lines():
    return subprocess.check_output(["ps", "-ewwo", "args"], text=True)


def test_machines_end_even_if_the_controller_is_killed(underway, make_task, script):
    process, episode = underway(make_task(), "--agent", script(SOLVE_AND_WAIT))
    assert qemu_process(solver_pid(episode)).exists()
    process.kill()
    episode.assert_machines_gone()


def test_a_grader_edited_mid_episode_is_not_signed_as_the_original(
    ale, underway, make_task, script
):
    task = make_task(agent="timeout_sec = 5")
    process, episode = underway(task, "--agent", script(SOLVE_AND_WAIT))
    (task / "tests/test.sh").write_text("echo '{\"reward\": 0.5}' >/logs/verifier/reward.json")
    assert (process.wait(), episode.outcome) == (2, ("task_error", None))
    assert "changed after the task was loaded" in episode.cause
