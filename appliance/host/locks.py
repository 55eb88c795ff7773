"""Locks between `ale` processes. They sit on directories and end with their holder."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

_RETRY_SEC = 0.02


@contextmanager
def _locked(directory: Path, how: int) -> Iterator[None]:
    handle = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, how)
        if not os.path.samestat(os.fstat(handle), directory.stat()):
            raise FileNotFoundError(directory)
        yield
    finally:
        os.close(handle)


@contextmanager
def shared(directory: Path) -> Iterator[None]:
    """Raises FileNotFoundError if the directory is gone, or went while we waited."""
    with _locked(directory, fcntl.LOCK_SH):
        yield


@contextmanager
def exclusive(directory: Path) -> Iterator[None]:
    with _locked(directory, fcntl.LOCK_EX):
        yield


@contextmanager
def if_free(directory: Path) -> Iterator[bool]:
    """Take the exclusive lock if the directory exists and nobody holds it, and say whether."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(directory, fcntl.LOCK_EX | fcntl.LOCK_NB))
            taken = True
        except (BlockingIOError, FileNotFoundError):
            taken = False
        yield taken


@asynccontextmanager
async def turn(directory: Path) -> AsyncIterator[None]:
    """The exclusive lock, for long work: waiting for it can be cancelled."""
    while True:
        with suppress(FileExistsError):  # `exist_ok` raises if its holder has just removed it
            directory.mkdir()
        with if_free(directory) as taken:
            if taken:
                yield
                return
        await asyncio.sleep(_RETRY_SEC)
