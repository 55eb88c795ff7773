"""Randomness that a submission cannot predict, however much of it shows."""

import itertools
import os
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeVar

T = TypeVar("T")


class SeedRng:
    """64-bit words from BLAKE2b over a counter. The key exists only in this object."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._counter = itertools.count()

    def seed(self, bits: int = 64) -> int:
        block = next(self._counter).to_bytes(8)
        return int.from_bytes(blake2b(block, key=self._key, digest_size=8).digest()) >> (64 - bits)

    def seeds(self, count: int, bits: int = 64) -> list[int]:
        return [self.seed(bits) for _ in range(count)]

    def random(self) -> float:
        return self.seed(53) / 2**53

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def choice(self, options: Sequence[T]) -> T:
        return options[self.seed() % len(options)]


def seed_rng() -> SeedRng:
    """A stream keyed by the operating system's entropy."""
    return SeedRng(os.urandom(32))
