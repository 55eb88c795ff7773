"""Printing. Text from tasks and guests stays text: no escape code or markup gets through."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NoReturn

import typer

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class ExitStatus(IntEnum):
    OK = 0
    FINDINGS = 1
    INCOMPLETE = 2
    BAD_INPUT = 3
    INTERRUPTED = 130


def inert(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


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


def megabytes(size_bytes: int) -> str:
    return f"{size_bytes / (1 << 20):,.0f} MB"


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{2 if amount >= 1 else 4}f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def finish(status: ExitStatus) -> NoReturn:
    raise typer.Exit(status)
