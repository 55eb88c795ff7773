"""The shortest round, by extending the best path through each set of stops (Held-Karp)."""

import json
import math
import sys
from functools import cache

site = json.load(sys.stdin)
places = [*site["stops"], site["depot"]]
DEPOT = len(places) - 1


@cache
def way_home(here: int, unvisited: frozenset[int]) -> tuple[float, list[int]]:
    """The length and order of the shortest way from here through the unvisited stops."""
    if not unvisited:
        return math.dist(places[here], places[DEPOT]), []
    ways = []
    for stop in unvisited:
        length, order = way_home(stop, unvisited - {stop})
        ways.append((math.dist(places[here], places[stop]) + length, [stop, *order]))
    return min(ways)


print(json.dumps(way_home(DEPOT, frozenset(range(DEPOT)))[1]))
