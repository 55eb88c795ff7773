"""The operator's end of a visit: a terminal, a command or file copies, over SSH. It all blocks."""

import base64
import io
import logging
import os
import select
import shlex
import shutil
import socket
import stat
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

import paramiko
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from appliance import limits
from appliance.errors import AleError, GuestError
from appliance.runs.remote import read_answer
from guest_agent.wire import SFTP_SERVER

_BLOCK = 64 * limits.KIB
_PATIENCE_SEC = 120


def one_time_key() -> paramiko.Ed25519Key:
    secret = Ed25519PrivateKey.generate().private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption()
    )
    return paramiko.Ed25519Key(file_obj=io.StringIO(secret.decode()))


@contextmanager
def enter(connection: socket.socket, key: paramiko.PKey, user: str | None) -> Iterator["Visit"]:
    """Only the host key that the controller has just made is accepted."""
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)
    greeting = read_answer(connection, buffering=0)
    expected = paramiko.Ed25519Key(data=base64.b64decode(greeting["host_key"]))
    try:
        with paramiko.Transport(connection) as transport:
            transport.banner_timeout = transport.auth_timeout = _PATIENCE_SEC
            transport.connect(expected, user or greeting["user"], pkey=key)
            yield Visit(transport, greeting["workdir"])
    except paramiko.AuthenticationException:
        raise AleError(
            f"{user or greeting['user']} is not an account with a login shell there"
        ) from None
    except (paramiko.SSHException, paramiko.SFTPError, EOFError) as error:
        raise GuestError(
            f"the machine's SSH connection failed: {error or 'it was closed'}"
        ) from None


class Visit:
    def __init__(self, transport: paramiko.Transport, workdir: str) -> None:
        self._transport = transport
        self._workdir = workdir

    def run(self, argv: Sequence[str], show: Callable[[int, bytes], None]) -> int:
        """A command or, with none, a terminal. `show` gets a file descriptor and bytes for it."""
        channel, has_terminal = self._transport.open_session(), sys.stdin.isatty() and not argv
        program = shlex.join(argv) if len(argv) != 1 else f"bash -c {shlex.quote(argv[0])}"
        with ExitStack() as stack:
            if has_terminal:
                channel.get_pty(os.environ.get("TERM", "xterm"), *shutil.get_terminal_size())
                stack.enter_context(_raw_terminal())
            start = f'cd {shlex.quote(self._workdir)}; export PATH="${{ALE_PATH:-$PATH}}"'
            channel.exec_command(f"{start}; exec {program or 'bash'}")
            _carry(channel, show, has_terminal)
        return channel.recv_exit_status()

    def put(self, source: Path, target: str) -> None:
        """`target` is the copy's own path, or a folder to put it in."""
        with self._files() as files:
            place = self._place(target)
            place = place / source.name if _is_folder(files, place) else place
            for path in (source, *sorted(source.rglob("*"))):
                copy = place / path.relative_to(source)
                if not path.is_dir():
                    files.put(str(path), str(copy))
                    files.chmod(str(copy), path.stat().st_mode & 0o777)
                elif not _is_folder(files, copy):
                    files.mkdir(str(copy))

    def get(self, source: str, target: Path) -> None:
        """Only plain files and folders are made, and no file of the host's is replaced."""
        place = self._place(source)
        with self._files() as files:
            top = target / place.name if target.is_dir() else target
            pending, count = [(place, files.stat(str(place)), top)], 0
            while pending:
                path, status, copy = pending.pop()
                if (count := count + 1) > limits.TREE_ENTRIES or len(copy.parts) > len(
                    top.parts
                ) + limits.TREE_DEPTH:
                    raise GuestError(f"{source} has too many entries or levels")
                if stat.S_ISDIR(status.st_mode or 0):
                    copy.mkdir()
                    for child in files.listdir_attr(str(path)):
                        if "/" not in (name := child.filename) and name not in ("", ".", ".."):
                            pending.append((path / name, child, copy / name))
                elif stat.S_ISREG(status.st_mode or 0):
                    with copy.open("xb") as file:
                        files.getfo(str(path), file, max_concurrent_prefetch_requests=64)

    def _place(self, path: str) -> PurePosixPath:
        return PurePosixPath(self._workdir, path)

    def _files(self) -> paramiko.SFTPClient:
        channel = self._transport.open_session()
        channel.exec_command(SFTP_SERVER)
        return paramiko.SFTPClient(channel)


def _is_folder(files: paramiko.SFTPClient, path: PurePosixPath) -> bool:
    try:
        return stat.S_ISDIR(files.stat(str(path)).st_mode or 0)
    except FileNotFoundError:
        return False


def _carry(
    channel: paramiko.Channel, show: Callable[[int, bytes], None], has_terminal: bool
) -> None:
    sources: list[paramiko.Channel | int] = [channel, 0]
    size, unsent = shutil.get_terminal_size(), b""
    while True:
        is_over = channel.closed or (channel.exit_status_ready() and channel.eof_received)
        while channel.recv_ready():
            show(1, channel.recv(_BLOCK))
        while channel.recv_stderr_ready():
            show(2, channel.recv_stderr(_BLOCK))
        if is_over:
            return
        if unsent and channel.send_ready():
            unsent = unsent[channel.send(unsent) :]
        elif 0 in select.select([channel] if unsent else sources, [], [], 0.02)[0] and not (
            unsent := os.read(0, _BLOCK)
        ):
            sources.remove(0)
            channel.shutdown_write()
        if has_terminal and (now := shutil.get_terminal_size()) != size:
            channel.resize_pty(*(size := now))


@contextmanager
def _raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
