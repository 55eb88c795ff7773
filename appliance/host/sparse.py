"""Files with holes in them."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path


def copy_keeping_holes(source: Path, target: int) -> None:
    os.ftruncate(target, source.stat().st_size)
    with source.open("rb") as file:
        for start, end in data_extents(file.fileno()):
            at = os.lseek(target, start, os.SEEK_SET)
            while at < end:
                at += os.sendfile(target, file.fileno(), at, end - at)


def data_extents(file: int) -> Iterator[tuple[int, int]]:
    end = 0
    try:
        while True:
            start = os.lseek(file, end, os.SEEK_DATA)
            end = os.lseek(file, start, os.SEEK_HOLE)
            yield start, end
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
