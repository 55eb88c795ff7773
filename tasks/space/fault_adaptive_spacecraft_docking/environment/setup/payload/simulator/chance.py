"""Random numbers that say nothing of each other."""

import itertools
import random
from hashlib import blake2b


class KeyedRandom(random.Random):
    """BLAKE2b over a counter, keyed by the seed, with a separate stream for each purpose.

    The outputs of an ordinary generator reveal its state, so sensor noise would reveal the faults.
    """

    def __init__(self, seed: int, purpose: str) -> None:
        super().__init__(0)
        self._keyed = blake2b(key=b"%d" % seed, person=purpose.encode(), digest_size=8)
        self._counter = itertools.count()

    def random(self) -> float:
        block = self._keyed.copy()
        block.update(next(self._counter).to_bytes(8))
        return (int.from_bytes(block.digest()) >> 11) / 2**53

    def within(self, limit: float) -> float:
        return self.uniform(-limit, limit)
