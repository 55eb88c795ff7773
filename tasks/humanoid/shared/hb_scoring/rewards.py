"""Each task's reward for one control step. One is made afresh for each episode."""

from collections.abc import Callable
from math import dist, exp, inf
from typing import Any

from rcb_hb.endings import DELIVERED_M
from rcb_hb.scenes import CLUTTER, SHELF_GOALS

from hb_scoring.terms import Body, bell, ramp


class Reward:
    def __init__(self, model: Any, data: Any) -> None:
        self.has_ended = False
        """By a rule that depends on the progress that the reward keeps."""
        self.body = Body(data)
        self._model, self._data = model, data
        self._prepare()

    def __call__(self) -> float:
        raise NotImplementedError

    def _prepare(self) -> None:
        """Look up by name what would be slow to look up at each step."""


class Stair(Reward):
    def __call__(self) -> float:
        body, head = self.body, self.body.head.item(2)
        left, right = body.feet
        tall = bell(head - left.item(2), 1.2, inf, 0.45) * bell(
            head - right.item(2), 1.2, inf, 0.45
        )
        return body.ease() * tall * body.upright(0.5) * body.moving(1)


class Hurdle(Reward):
    def _prepare(self) -> None:
        sides = ("left", "right", "behind")
        self._walls = {self._model.geom(f"{side}_barrier_collision").id for side in sides}

    def __call__(self) -> float:
        body, is_clear = self.body, self._walls.isdisjoint(self._data.contact.geom.ravel().tolist())
        return (
            body.ease()
            * body.standing()
            * body.upright(0.8)
            * body.moving(5)
            * (1 if is_clear else 0.1)
        )


class Balance(Reward):
    def __call__(self) -> float:
        return (
            self.body.ease() * self.body.standing(2.02) * self.body.upright(0.9) * self.body.still()
        )


class Highbar(Reward):
    def __call__(self) -> float:
        left, right = self.body.feet
        raised = (1 + ramp((left.item(2) + right.item(2)) / 2, 4.8, inf, 2)) / 2
        return self.body.ease() * self.body.upright(0.9, sign=-1) * raised


class Powerlift(Reward):
    def _prepare(self) -> None:
        self._dumbbell = self._data.body("dumbbell").xpos

    def __call__(self) -> float:
        poise = self.body.ease() * self.body.standing(margin=0.55) * self.body.upright(0.8)
        return 0.2 * poise + 0.8 * bell(self._dumbbell.item(2), 1.9, 2.1, 2)


class Package(Reward):
    def _prepare(self) -> None:
        self._box, self._goal = self._data.qpos[-7:-4], self._data.site("destination_loc").xpos

    def __call__(self) -> float:
        body, box, (left, right) = self.body, self._box.tolist(), self.body.hands
        away, reach = (
            dist(box, self._goal.tolist()),
            dist(box, left.tolist()) + dist(box, right.tolist()),
        )
        poise = body.ease() * body.standing() * body.upright(0.8)
        return float(poise - 3 * away - 0.1 * reach + min(box[2], 1) + 1000 * (away < DELIVERED_M))


class Room(Reward):
    def _prepare(self) -> None:
        self._clutter = [self._model.body(name).id for name in CLUTTER]

    def __call__(self) -> float:
        spread = float(self._data.xpos[self._clutter, :2].var(axis=0).max())
        poise = self.body.ease() * self.body.standing() * self.body.upright(0.9)
        return 0.2 * poise + 0.8 * bell(spread, 0, 0, 3)


class Truck(Reward):
    def _prepare(self) -> None:
        self._loaded = [self._model.body(f"package_{letter}").id for letter in "abcde"]
        self._lifted: list[int] = []
        self._delivered: list[int] = []
        self._first_heights: dict[int, float] = {}
        self._places, self._table = self._data.xpos, self._data.body("table").xpos
        self._boxes = list(self._loaded)

    def __call__(self) -> float:
        at = dict(zip(self._boxes, self._places[self._boxes].tolist(), strict=True))
        first = self._first_heights = self._first_heights or {box: at[box][2] for box in at}

        def is_on_table(box: int) -> bool:
            x, y, z = at[box]
            return bool(1.65 < x < 2.35 and -2.05 < y < -1.35 and z > 0.5)

        def nearness(boxes: list[int], place: Any) -> float:
            return ramp(min([dist(at[box], place) for box in boxes]), 0, 0.2, 4) if boxes else 0

        moves = _move(self._loaded, self._lifted, lambda box: at[box][2] > first[box] + 0.1)
        moves += _move(self._lifted, self._delivered, is_on_table)
        moves -= _move(self._delivered, self._lifted, lambda box: not is_on_table(box))
        self.has_ended = len(self._delivered) == len(at)
        pelvis = self.body.pelvis.tolist()
        near = nearness(self._loaded, pelvis) + nearness(self._lifted, pelvis)
        near += nearness(self._lifted, self._table.tolist())
        return self.body.upright(0.9) * (1 + near) + 100 * moves + 1000 * self.has_ended


def _move(source: list[int], target: list[int], is_due: Callable[[int], bool]) -> int:
    """As upstream, it removes from the list that it walks, and so skips the box after each move."""
    before = len(target)
    for box in source:
        if is_due(box):
            source.remove(box)
            target.append(box)
    return len(target) - before


class Bookshelf(Reward):
    def _prepare(self) -> None:
        self._objects = [(self._data.body(name).xpos, goal) for name, goal in SHELF_GOALS.items()]
        self._placed = 0

    def __call__(self) -> float:
        body, (thing, goal) = self.body, self._objects[self._placed]
        away = dist(at := thing.tolist(), goal)
        reward = 0.2 * body.ease() * body.standing() * body.upright(0.9)
        reward += 0.4 * max(0, 1 - 0.9 * max(away - 0.15, 0))
        reward += 0.4 * exp(-min(dist(hand.tolist(), at) for hand in body.hands))
        if away < 0.15:
            self._placed += 1
            reward += 100 * self._placed
        is_finished = self._placed == len(self._objects)
        self.has_ended = is_finished or self._objects[self._placed][0].item(2) < 0.5
        return reward


class Sit(Reward):
    def _prepare(self) -> None:
        self._chair = self._data.body("chair").xpos

    def __call__(self) -> float:
        body, (x, y, z), chair = self.body, self.body.pelvis.tolist(), self._chair.tolist()
        over = bell(x - chair[0], -0.19, 0.19, 0.2) * bell(y - chair[1], 0, 0, 0.1)
        posture = body.upright(0.95, 0.9) * bell(
            body.head.item(2) - body.imu.item(2), 0.35, 0.45, 0.3
        )
        return body.ease() * body.still() * posture * (bell(z, 0.68, 0.72, 0.2) + over) / 2


BY_TASK: dict[str, type[Reward]] = {
    "stair": Stair,
    "hurdle": Hurdle,
    "balance_hard": Balance,
    "highbar_simple": Highbar,
    "powerlift": Powerlift,
    "package": Package,
    "room": Room,
    "truck": Truck,
    "bookshelf_simple": Bookshelf,
    "sit_simple": Sit,
}
