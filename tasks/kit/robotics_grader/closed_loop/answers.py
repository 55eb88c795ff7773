"""Turning a submission's bytes into values that are safe to compute with."""

import json

LARGEST_NUMBER = 1e15


class InvalidAnswerError(Exception):
    """The submission gave something other than what the task asked for."""


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidAnswerError("not UTF-8 text") from None


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidAnswerError(f"not JSON: {text[:60]!a}") from None


def numbers(value: object, size: int) -> list[float]:
    """A list of exactly `size` numbers, each small enough to square and sum without overflow."""
    if not isinstance(value, list) or len(value) != size:
        raise InvalidAnswerError(f"expected a list of {size} numbers")
    for item in value:
        # The exact type shuts out booleans; the comparison, NaN and integers beyond any float.
        if type(item) not in (float, int) or not abs(item) <= LARGEST_NUMBER:
            raise InvalidAnswerError(f"expected finite numbers within ±{LARGEST_NUMBER:g}")
    return [float(item) for item in value]
