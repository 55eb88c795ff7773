"""What the guest agent promises, on real machines."""

import io
import os
import time

import pytest

from appliance.errors import GuestError
from appliance.taskspec.model import Artifact
from appliance.taskspec.tree import Tree
from appliance.vm.guest import Command, Exit
from appliance.vm.payload import Owner, Payload
from guest_agent.wire import WINDOW, Kind
from tests.rig import Rig, shell


async def test_commands_run_as_any_account_with_their_own_status_and_streams(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        for user, identity in (
            ("root", "0 /root"),
            ("1000", "1000 /home/user"),
            ("nobody", "65534 /nonexistent"),
        ):
            assert (await shell(machine, 'echo "$(id -u) $HOME"', user))[1] == identity

        streams = {Kind.STDOUT: b"", Kind.STDERR: b""}
        script = 'echo "$PWD $NOTE" >/dev/stdout; echo trouble >&2; exit 7'
        command = Command(["sh", "-c", script], 60, "user", "/tmp", {"NOTE": "é $(x)"})
        ending = await machine.run(command, lambda k, data: streams.update({k: streams[k] + data}))
        assert ending == Exit(7, timed_out=False)
        assert streams == {Kind.STDOUT: "/tmp é $(x)\n".encode(), Kind.STDERR: b"trouble\n"}

        assert (await shell(machine, "kill -TERM $$"))[0].code == -15
        assert (await machine.run(Command(["no-such-program"], 60))).code == 127
        with pytest.raises(GuestError, match="no account 'stranger'"):
            await shell(machine, "true", "stranger")


async def test_output_arrives_while_the_command_still_runs(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        with machine.channel.start(
            "run", argv=["/bin/sh", "-c", "echo early; sleep 600"], user="root", cwd="/", env={}
        ) as job:
            assert (await anext(aiter(job))).payload == b"early\n"
            assert job.ending is None


async def test_output_many_times_the_window_arrives_whole(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        _, output = await shell(machine, f"seq {WINDOW}")
        assert output.split() == [str(number + 1) for number in range(WINDOW)]


async def test_a_job_that_nobody_reads_stalls_only_itself(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        with machine.channel.start("run", argv=["/bin/yes"], user="root", cwd="/", env={}) as flood:
            while flood.unacknowledged < WINDOW:
                await machine.channel.ping(60)
            assert (await shell(machine, "sleep 1; echo alive"))[1] == "alive"
            assert flood.unacknowledged == WINDOW


async def test_a_deadline_kills_the_whole_tree_and_nothing_else(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        await shell(machine, "sleep 601 &", "user")
        tree = "trap '' TERM; (setsid sleep 602 &); sleep 603 & echo planted; wait"
        ending, output = await shell(machine, tree, "user", timeout=5)
        assert (ending.timed_out, output) == (True, "planted")
        assert (await shell(machine, "ps -o args= -u user"))[1] == "sleep 601"


async def test_a_command_ends_at_its_exit_and_its_daemon_may_keep_writing(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        daemon = "(until [ -e /tmp/go ]; do sleep 1; done; seq 99999 && >/tmp/end) & echo bye"
        assert await shell(machine, daemon) == (Exit(0, timed_out=False), "bye")
        assert await machine.settle()
        wait = "touch /tmp/go; until [ -e /tmp/end ]; do sleep 0.1; done"
        assert (await shell(machine, wait))[0] == Exit(0, timed_out=False)


async def test_the_tasks_root_cannot_reach_the_guest_agent_or_a_device(warm_state):
    denied = [
        "ls /proc/1/root/",
        "ls /guest_agent",
        "ls /dev/vport* /dev/vd*",
        "mknod /tmp/disk b 254 0",
        "mount -t devtmpfs dev /mnt",
        "echo x >/proc/sys/kernel/core_pattern",
        "unshare --user true",
        "date --set 2001-01-01",
        """python3 -c 'import os; os.chroot("/tmp"); os.stat("../../../guest_agent")'""",
    ]
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        assert [script for script in denied if not (await shell(machine, script))[0].code] == []
        assert (await shell(machine, "ls /proc/self/root/ /dev/null && chown user /mnt"))[
            0
        ].code == 0
        assert (await shell(machine, "ls /proc/$$/fd; true"))[1].split() == ["0", "1", "2"]


async def test_a_setuid_program_gives_an_agent_nothing(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        await shell(machine, "install -m 4755 /usr/bin/id /opt/id")
        assert (await shell(machine, "runuser -u user -- /opt/id -u"))[1] == "0"
        assert (await shell(machine, "/opt/id -u", "user"))[1] == "1000"


async def test_a_payload_keeps_names_modes_and_links_and_is_ejected(warm_state, tmp_path):
    deep = "/".join(["très long " + "n" * 200] * 3)
    (tmp_path / deep).mkdir(parents=True)
    (tmp_path / deep / "数据.txt").write_text("deep")
    (tmp_path / "tool").write_text("#!/bin/sh\necho ran")
    (tmp_path / "tool").chmod(0o700)
    (tmp_path / "link").symlink_to(f"{deep}/数据.txt")
    payload = Payload()
    payload.add_tree("/srv/stage", Tree.scan(tmp_path), Owner(1000, 1000))
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        await shell(machine, "mkdir /srv/stage; touch /srv/stage/stale")
        await machine.put(payload)
        _, output = await shell(
            machine, "cd /srv/stage; ./tool; cat link; stat -c ' %U %a' tool; ls stale"
        )
        assert output.splitlines()[:2] == ["ran", "deep user 755"]
        assert "No such file" in output
        assert machine.drive.stat().st_blocks == 0


async def test_files_come_back_exactly_and_links_and_special_files_do_not(warm_state, tmp_path):
    data = os.urandom(3 * WINDOW + 1)
    payload = Payload()
    payload.add_file("/out/é/big.bin", lambda: io.BytesIO(data), len(data), 0o4750)
    odd = "cd /out; ln -s /etc/shadow link; mkfifo pipe; touch $'\\xff' a.log; ln -s /etc /through"
    rules = [
        Artifact("/out", ("*.log",)),
        Artifact("/through/shadow"),
        Artifact("/o*/*.log"),
        Artifact("/absent"),
    ]
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        await machine.put(payload)
        await shell(machine, odd)
        got = await machine.fetch(rules, tmp_path / "all", 10 * WINDOW)
        cut = await machine.fetch(rules, tmp_path / "cut", WINDOW)
        assert (await shell(machine, "echo fine"))[1] == "fine"
    files = {e.stored_path: e.mode for e in got.entries if e.kind == "file"}
    assert files == {"0/out/é/big.bin": 0o750, "2/out/a.log": 0o644}
    assert (tmp_path / "all/0/out/é/big.bin").read_bytes() == data
    assert sorted(got.skipped) == ["/out/\\udcff", "/out/link", "/out/pipe", "/through/shadow"]
    assert (got.limit_reached, cut.limit_reached) == (None, "more than 1 MiB")


async def test_forks_draw_different_random_numbers_and_know_the_time(warm_state):
    draw = "od -An -N16 -tx8 /dev/urandom"
    async with Rig.open(warm_state) as rig, rig.machine() as first, rig.machine() as second:
        assert (await shell(first, draw))[1] != (await shell(second, draw))[1]
        before = time.time()
        assert before - 3 < int((await shell(first, "date +%s"))[1]) < time.time() + 1


async def test_a_fork_may_have_several_processors(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine(cpus=2, memory_mb=4096) as machine:
        assert machine.hardware.memory == "fork"
        cpus, megabytes = (await shell(machine, "nproc; free -m | awk '/Mem/ {print $2}'"))[
            1
        ].split()
        assert (cpus, round(int(megabytes) / 1024)) == ("2", 4)


async def test_a_guest_can_settle_while_a_killed_job_is_being_cleared_away(warm_state):
    async with Rig.open(warm_state) as rig, rig.machine() as machine:
        for _ in range(30):
            with machine.spawn(Command(["sh", "-c", "echo; exec sleep 600"], 60)) as pipe:
                await pipe.read()
            assert await machine.settle() == []
