"""Run a command, and carry its three pipes."""

import os
import shutil
import threading
from contextlib import suppress

from guest_agent.resident import system
from guest_agent.resident.streams import BLOCK, Stream, in_background
from guest_agent.wire import Kind

_NOT_FOUND = 127
_outliving: list[system.Tree] = []


def run(
    stream: Stream,
    argv: list[str],
    user: str,
    cwd: str,
    env: dict[str, str],
    has_input: bool = False,
    may_gain_privileges: bool = False,
    restart: str = "no",
) -> None:
    """It ends with the command's own process. What that has started lives on."""
    if not os.path.isdir(cwd := system.FILES.native(cwd)):
        raise NotADirectoryError(f"there is no folder {cwd}")
    stdin, feed = os.pipe()
    in_background(_feed, stream if has_input else None, feed)
    out, err = _Output(stream, Kind.STDOUT), _Output(stream, Kind.STDERR)
    try:
        tree = system.Tree(argv, user, cwd, env, (stdin, out.end, err.end), may_gain_privileges)
        stream.on_kill(lambda: in_background(tree.kill))
        stream.code = tree.wait()
        if stream.is_killed:
            tree.kill()
        if tree.members():
            _outliving.append(tree)
        else:
            tree.release()
    except (FileNotFoundError, PermissionError) as error:
        stream.send(Kind.STDERR, f"{argv[0]}: {error.strerror}\n".encode(errors="replace"))
        stream.code = _NOT_FOUND
    finally:
        os.close(stdin)
        out.finish()
        err.finish()


def settle(stream: Stream) -> list[str]:
    """Flush the disks, and name some of what commands have left running."""
    system.flush()
    return [ascii(name)[1:-1] for tree in _outliving for name in tree.members()][:16]


def _feed(stream: Stream | None, pipe: int) -> None:
    with suppress(OSError), open(pipe, "wb") as file:
        while stream and (data := stream.read(BLOCK)):
            file.write(data)
            file.flush()


class _Output:
    """A daemon may hold the pipe open for ever, so a mark in it tells where the command ended."""

    def __init__(self, stream: Stream, kind: Kind) -> None:
        self._start, self.end = os.pipe()
        self._stream = stream
        self._kind = kind
        self._mark = b""
        self._is_sent = threading.Event()
        in_background(self._carry)

    def finish(self) -> None:
        self._mark = os.urandom(16)
        self._stream.stop_waiting()
        os.write(self.end, self._mark)
        os.close(self.end)
        self._is_sent.wait()

    def _carry(self) -> None:
        with open(self._start, "rb", buffering=0) as pipe:
            while (data := pipe.read(BLOCK)) and not self._mark:
                self._stream.send(self._kind, data)
            while self._mark not in data and (more := pipe.read(BLOCK)):
                data += more
            last = data.partition(self._mark)[0]
            for start in range(0, len(last), BLOCK):
                self._stream.send(self._kind, last[start : start + BLOCK])
            self._is_sent.set()
            with open(os.devnull, "wb") as nowhere:
                shutil.copyfileobj(pipe, nowhere)
