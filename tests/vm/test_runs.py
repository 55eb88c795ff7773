"""Runs that are detached, killed, resumed, steered and short of room."""

import os
import signal
import time
from itertools import pairwise

from tests.models.server import Fail
from tests.models.wire import Say
from tests.vm.conftest import Recorded, wait_until

SOLVE = "echo 42 >answer.txt"
USE = Say(tool="shell", arguments={"command": SOLVE})


def records(run):
    found = [Recorded(file.parent) for file in run.glob("*/lock.dsse.json")]
    return sorted(found, key=lambda episode: episode.result["finished_at"])


def test_a_killed_run_resumes_and_neither_repeats_nor_loses_an_episode(
    ale, detached, make_task, script
):
    task = make_task({"tests/test.sh": f"sleep 4\n{(make_task() / 'tests/test.sh').read_text()}"})
    run = detached(task, "--agent", script(f"sleep 4; {SOLVE}"), "-n", 3, "--concurrency", 1)
    wait_until(lambda: records(run.folder))
    run.episode_in("verify")
    os.kill(run.live.pid, signal.SIGKILL)
    wait_until(lambda: not run.live)
    assert ale.json("status")[0]["state"] == "stopped"

    ale("run", run.folder, "--detach")
    run.episode_in("agent")
    os.kill(run.live.pid, signal.SIGKILL)
    wait_until(lambda: not run.live)
    final = ale.json("run", run.folder)

    assert [episode["rewards"] for episode in final["episodes"]] == [{"reward": 1}] * 3
    story = [(e.result["status"], bool(e.lock["regrade"])) for e in records(run.folder)]
    done, killed = ("completed", False), ("env_error", False)
    assert story == [done, killed, ("completed", True), killed, done]
    ale("lock", "verify", run.folder)
    assert ale.json("report")["rows"][0]["scored"] == 3
    ale("task", "set", "basics", "1", task, "--out", "set.toml")
    ale("export", run.folder, "--out", "r.tar.zst", "--plaintext", "--allow-builtin")
    (added,) = ale.json("board", "add", "r.tar.zst", "--task-set", "set.toml", "--board", "b")
    assert added["ratios"] == {"tests/sample": [1, 1, 1]}
    assert ale.json("run", run.folder, "--dry-run", "-n", 4)["to_run"] == 1
    assert ale.json("run", run.folder, "--dry-run", "--no-resume")["to_run"] == 3


def test_only_an_infrastructure_failure_is_retried_and_every_attempt_is_kept(ale, make_task, model):
    model.script += [Fail(400, "a hiccup"), USE, Fail(400, "the agent's own doing")]
    options = ("--agent", "builtin", *model.options, "--allow-emulation", "--run-id", "r")
    (final,) = ale.json("run", make_task(), *options, status=2, **model.variables)["episodes"]
    assert (final["status"], final["rewards"]) == ("agent_error", {"reward": 1})
    assert [each.outcome[0] for each in records(ale.cwd / "runs/r")] == ["env_error", "agent_error"]


def test_a_runs_budget_stops_it_and_costs_no_agent_a_score(ale, make_task, model):
    model.script += [USE, Say("Done."), *[USE] * 50]
    options = ("--agent", "builtin", *model.options, "--allow-emulation", "--run-id", "r", "-n", 3)
    options += ("--concurrency", 1, "--set", "budget.max_total_tokens=3000")
    assert (
        "the run's budget" in ale("run", make_task(), *options, status=2, **model.variables).stderr
    )
    outcomes = [("completed", 1), ("cancelled", None)]
    assert [each.outcome for each in records(ale.cwd / "runs/r")] == outcomes
    assert ale.json("report")["missing"] == 1
    ale("run", "runs/r", status=2, **model.variables)
    assert (len(records(ale.cwd / "runs/r")), len(model.calls)) == (2, 3)


def test_a_pause_stops_the_machine_and_its_clocks_and_is_recorded(
    ale, detached, make_task, script, policy
):
    agent = script(f"for n in 1 2 3 4; do echo $n; sleep 1; done; {SOLVE}")
    run = detached(
        make_task(agent="timeout_sec = 12"),
        "--agent",
        agent,
        "--policy",
        policy(guest_silence_sec=10),
    )
    episode = run.episode_in("agent")
    ale("steer", "pause", episode.id)
    time.sleep(1)
    log = run.folder / episode.id / "logs/agent.stdout"
    before = log.read_text(), run.live.episodes[0].elapsed_sec
    time.sleep(13)
    assert (log.read_text(), run.live.episodes[0].elapsed_sec) == before
    ale("steer", "resume", episode.id)

    (ended,) = wait_until(lambda: records(run.folder))
    assert ended.outcome == ("completed", 1)
    paused, resumed = ended.lock["interventions"]
    assert (paused["action"], paused["phase"], resumed["paused_sec"] > 13) == (
        "pause",
        "agent",
        True,
    )


def test_a_run_can_be_held_and_an_episode_cancelled_and_retried(ale, detached, make_task, script):
    run = detached(make_task(), "--agent", script("sleep 600"), "-n", 2, "--concurrency", 1)
    first = run.episode_in("agent")
    assert "running already" in ale("run", run.folder, status=3).stderr
    for action, target in (("hold", run.folder.name), ("pause", first.id), ("cancel", first.id)):
        ale("steer", action, target)
    wait_until(lambda: not run.live.episodes)
    assert [row["state"] for row in ale.json("status", run.folder.name)] == ["cancelled", "queued"]

    ale("steer", "retry", first.id)
    ale("steer", "release", run.folder)
    assert run.episode_in("agent").slot == first.slot
    ale("steer", "cancel", run.folder)
    wait_until(lambda: not run.live)
    assert [each.outcome for each in records(run.folder)] == [("cancelled", None)] * 2


def test_processes_share_the_hosts_room(ale, make_task, private_state):
    ale.state = private_state.root
    (ale.state / "settings.toml").write_text("max_cpus = 8\nmax_memory_mb = 1500\n")
    both = [
        ale.start("run", make_task(), "--agent", "nop", "-n", 2, "--run-id", name) for name in "ab"
    ]
    assert [(process.communicate(), process.returncode)[1] for process in both] == [0, 0]
    spans = sorted(
        (e.result["started_at"], e.result["finished_at"])
        for n in "ab"
        for e in records(ale.cwd / "runs" / n)
    )
    assert len(spans) == 4
    assert all(ended <= started for (_, ended), (started, _) in pairwise(spans))
    (ale.state / "settings.toml").write_text("max_memory_mb = 1000\n")
    assert "needs 1024 MB" in ale("run", make_task(), "--agent", "nop", status=3).stderr


def test_a_real_run_of_a_set_goes_through_export_to_a_board(ale, make_task, model):
    model.script.append(USE)
    ale("task", "set", "basics", "1", make_task(), "--out", "set.toml")
    options = ("--agent", "builtin", *model.options, "--allow-emulation", "--run-id", "r")
    (episode,) = ale.json("run", "set.toml", *options, **model.variables)["episodes"]
    ale("regrade", episode["path"])
    (ale.cwd / "c.json").write_text(ale("board", "challenge", "set.toml", "--board", "b").stdout)
    ale("export", "runs/r", "--out", "r.tar.zst.age", "--challenge-file", "c.json")
    (added,) = ale.json("board", "add", "r.tar.zst.age", "--board", "b")
    assert (added["trust"], added["ratios"]) == ("validated", {"tests/sample": [1]})
    assert ale.json("report", "--html", "r.html")["rows"][0]["task_set"] == "basics 1"
    assert "echo 42 &gt;answer.txt" in (ale.cwd / "r.html").read_text()
