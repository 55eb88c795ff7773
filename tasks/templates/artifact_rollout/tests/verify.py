import math

from survey import Survey

from robotics_grader import grade_artifact_rollout, numbers, parse_json


class Problem(Survey):
    def measure(self, answer: str) -> dict[str, float]:
        error_m = math.dist(numbers(parse_json(answer), 2), self.position)
        return {"fix_quality": max(1.0 - error_m, 0.0)}

    def forfeit(self) -> dict[str, float]:
        return {"fix_quality": 0.0}


grade_artifact_rollout(Problem)
