"""The duties that give an acceleration for the least fuel."""

from itertools import combinations

import numpy as np
from simulator.thrusters import CHANNELS

from .kalman import Array

_TRIPLES = np.array(list(combinations(range(CHANNELS), 3)))
_SINGULAR = 1e-9


def allocate(effects: Array, wanted: Array) -> list[float] | None:
    """None if no mix of these one-way thrusters pushes in the wanted direction.

    This is a linear programme with three equations, so an optimum fires three thrusters at most,
    and there are only twenty triples to try. Too large a demand keeps its direction and shrinks.
    """
    bases = effects[_TRIPLES].transpose(0, 2, 1)
    regular = np.abs(np.linalg.det(bases)) > _SINGULAR
    mixes = np.linalg.solve(bases[regular], wanted)
    feasible = mixes.min(axis=1) >= 0
    if not feasible.any():
        return None
    best = np.where(feasible, mixes.sum(axis=1), np.inf).argmin()
    duties = np.zeros(CHANNELS)
    duties[_TRIPLES[regular][best]] = mixes[best]
    return [float(duty) for duty in duties / max(duties.max(), 1.0)]
