import os
import pty
import random
import select
import shutil
import subprocess
import sys
from pathlib import Path

from appliance.host.state import VARIABLE
from tests.vm.conftest import Recorded, wait_until


def test_a_shell_is_a_throw_away_fork_of_the_snapshot(ale, graded, make_task, script):
    task = make_task()
    episode = graded("run", task, "--agent", script("echo 42 >answer.txt; ln -s /etc/passwd link"))
    shutil.rmtree(task)
    data = random.Random(1).randbytes(3 << 20)
    (ale.cwd / "in put/é").mkdir(parents=True)
    (ale.cwd / "in put/é/data").write_bytes(data)

    command = "cat answer.txt; rm answer.txt; mv link in*; ls /opt/ale/tests; id -un >&2; exit 7"
    done = ale(
        "shell",
        episode.folder.name,
        "--put",
        "in put",
        "--get",
        "in put:out",
        "--",
        command,
        status=7,
    )
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("42\n", "user")
    assert {p.name: p.read_bytes() for p in (ale.cwd / "out").rglob("*") if not p.is_dir()} == {
        "data": data
    }
    assert (
        ale("shell", episode.folder, "--user", "root", "--", "cat", "answer.txt").stdout == "42\n"
    )
    assert (
        "exists" in ale("shell", episode.folder, "--get", "answer.txt:out/é/data", status=3).stderr
    )
    episode.assert_signed_and_gone(ale)


def test_a_task_opens_after_setup_in_a_real_terminal(ale, make_task):
    task = make_task({"environment/setup/setup.sh": "echo prepared >/tmp/note"})
    ours, theirs = pty.openpty()
    command = [Path(sys.executable).with_name("ale"), "shell", task]
    env = os.environ | {VARIABLE: str(ale.state), "COLUMNS": "101", "LINES": "33"}
    seen = bytearray()

    def shows(text):
        seen.extend(os.read(ours, 4096) if select.select([ours], [], [], 0.1)[0] else b"")
        return text in seen

    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=ale.cwd
    ) as process:
        try:
            wait_until(lambda: shows(b"user@ale"))
            os.write(ours, b"cat /tmp/note; stty size; exit 5\n")
            wait_until(lambda: shows(b"prepared\r\n33 101"))
            assert process.wait(60) == 5
        finally:
            process.kill()
    assert not (ale.cwd / "runs").exists()


def test_entering_a_live_episode_must_be_asked_for_and_is_recorded(
    ale, detached, make_task, script
):
    run = detached(
        make_task(), "--agent", script("until [ -e answer.txt ]; do sleep 0.2; done; sleep 3")
    )
    name = run.episode_in("agent").id
    assert "--live enters it" in ale("shell", name, "--", "true", status=3).stderr
    ale("shell", name, "--live", "--", "echo 42 >answer.txt")
    wait_until(lambda: not run.live)
    episode = Recorded(run.folder / name)
    assert (episode.outcome, [each["action"] for each in episode.lock["interventions"]]) == (
        ("completed", 1),
        ["shell"],
    )
    assert ale.json("report")["exceptions"][0]["flags"] == ["operator_entered"]
