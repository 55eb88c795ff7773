"""Running a submission as the agent, within limits that keep the grader alive.

Outside an engine there is no agent account: programs run as the caller, and nothing here
touches the host's other processes or its directories.
"""

import os
import pwd
import signal
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .closed_loop.clock import deadline, seconds_until
from .closed_loop.processes import contained
from .stage import agent_user, require, stage_config, submission_dir, under_engine

_UNUSED_UID = 65533  # reserved by Debian, so that no account has it
_HANDOVER_TIMEOUT_S = 60
_GRADER_VARIABLES = ("ALE_", "ROBOTICS_GRADER_")
_SHARED_VARIABLES = ("ALE_HOME", "ALE_TIME_FACTOR")


def deprivileged(
    argv: Sequence[str], *, cwd: Path = Path("/"), **popen_args: Any
) -> subprocess.Popen[bytes]:
    """Start a program as the agent, in a session of its own."""
    rules = stage_config()
    first_to_die = ["/usr/bin/choom", "--adjust=1000", "--"]
    limited = [
        "/usr/bin/prlimit",
        "--core=0",
        f"--data={rules.max_memory_mb << 20}",
        f"--fsize={rules.max_file_mb << 20}",
    ]
    unprivileged = ["/usr/bin/setpriv", "--no-new-privs"]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in _SHARED_VARIABLES or not name.startswith(_GRADER_VARIABLES)
    }
    if under_engine():
        agent = _agent()
        limited.append(f"--nproc={rules.max_processes}")  # the kernel counts by account
        unprivileged += [f"--reuid={agent.pw_uid}", f"--regid={agent.pw_gid}", "--init-groups"]
        environment |= {"HOME": agent.pw_dir, "USER": agent.pw_name, "LOGNAME": agent.pw_name}
    # The agent enters its directory itself: root would follow a link into the grader's files.
    in_directory = ["/usr/bin/env", f"--chdir={cwd}"]
    return subprocess.Popen(
        [*first_to_die, *limited, *unprivileged, *in_directory, *argv],
        cwd="/",
        env=environment,
        start_new_session=True,
        **popen_args,
    )


@contextmanager
def running_submission(
    argv: Sequence[str] = ("bash", "run.sh"), **popen_args: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in the submission's folder. Afterwards, all that it started is dead."""
    popen_args.setdefault("stderr", subprocess.DEVNULL)
    with contained(partial(deprivileged, argv, cwd=submission_dir(), **popen_args)) as process:
        try:
            yield process
        finally:
            clear_agent_account()


def clear_agent_account() -> None:
    """Kill every process of the agent in one system call, which no fork bomb can outrun."""
    if not under_engine():
        return
    uid = _agent().pw_uid
    if not (killer := os.fork()):
        status = 1
        try:
            # The effective uid lets this process signal the agent's. The other two keep it
            # from being signalled back.
            os.setresuid(_UNUSED_UID, uid, _UNUSED_UID)
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            status = 0
        finally:
            os._exit(status)
    require(os.waitpid(killer, 0)[1] == 0, "could not stop the agent's processes")


def secure_exec_path() -> None:
    """Take back any directory on root's PATH in which the agent could plant a program."""
    if not under_engine():
        return
    for directory in map(Path, os.get_exec_path()):
        if directory.is_absolute() and directory.is_dir():
            status = directory.stat()
            if status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                os.chown(directory, 0, 0)
                directory.chmod(0o755)


def return_submission() -> None:
    """Give the agent its files, which a separate verifier receives owned by root."""
    if not under_engine():
        return
    agent = _agent()
    never_through_links = ["--no-dereference", "-P"]
    owner = f"{agent.pw_uid}:{agent.pw_gid}"
    # A tree that is absent or too big to hand over is the submission's own loss.
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(
            ["/usr/bin/chown", "--quiet", "-R", *never_through_links, owner, submission_dir()],
            timeout=seconds_until(deadline(_HANDOVER_TIMEOUT_S)),
            check=False,
        )


def _agent() -> pwd.struct_passwd:
    agent = pwd.getpwnam(agent_user())
    require(agent.pw_uid != 0, "the agent's account is root, so there is no privilege to drop")
    return agent
