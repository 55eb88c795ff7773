"""Printing. Text from tasks and guests stays text: no escape code or markup gets through."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NoReturn

import typer

from appliance.text import inert, one_line


class ExitStatus(IntEnum):
    OK = 0
    FINDINGS = 1
    INCOMPLETE = 2
    BAD_INPUT = 3
    INTERRUPTED = 130


def say(text: str, colour: str | None = None, *, err: bool = False) -> None:
    typer.secho(inert(text), fg=colour, err=err)


def complain(message: str) -> None:
    say(f"ale: {message}", "red", err=True)


def print_json(value: object) -> None:
    json.dump(value, sys.stdout, indent=2, default=str)
    print()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str) -> None:
    table = [[one_line(cell) for cell in row] for row in rows]
    if not table:
        say(if_empty)
        return
    widths = [max(map(len, column)) for column in zip(header, *table, strict=True)]
    for row in (header, *table):
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def finish(status: ExitStatus) -> NoReturn:
    raise typer.Exit(status)
