import json
import math
from itertools import pairwise

from robotics_grader import InvalidAnswerError, grade_open_loop, numbers, read_json, stage_dir


def measure() -> dict[str, float]:
    site = json.loads((stage_dir() / "site.json").read_text())
    stops = site["stops"]
    order = numbers(read_json("route.json"), len(stops))
    if sorted(order) != list(range(len(stops))):
        raise InvalidAnswerError("the route must visit every stop once")
    route = [site["depot"], *(stops[int(index)] for index in order), site["depot"]]
    return {"route_length_m": sum(math.dist(*leg) for leg in pairwise(route))}


grade_open_loop(measure)
