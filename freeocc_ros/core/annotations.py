"""Names, objects and changes. Each lies at a place in the map, and moves with the submap that it hangs on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose, Vector, transform

NO_ID = -1
MAX_OBJECTS = 5000
SAME_OBJECT = 0.3
"""The least overlap of two boxes of one object."""


class Kind(str, Enum):
    POSE_NAME = "pose_name"
    OBJECT_NAME = "object_name"
    ROOM_NAME = "room_name"
    OBJECT = "object"
    APPEARED = "appeared"
    VANISHED = "vanished"


NAMES = Kind.POSE_NAME, Kind.OBJECT_NAME, Kind.ROOM_NAME
CHANGES = Kind.APPEARED, Kind.VANISHED


@dataclass(frozen=True, eq=False)
class Annotation:
    kind: Kind
    position: Vector  # the centre of its box
    size: Vector = (0.0, 0.0, 0.0)
    text: str = ""
    yaw: float | None = None
    id: int = NO_ID  # of an object
    part: int = MAIN
    submap: int = NO_ID
    first_seen: float = 0.0
    last_seen: float = 0.0
    noticed: float = 0.0  # when a change was found
    voxels: int = 0  # for a change, those that lie well clear of all that stayed
    colour: tuple[int, int, int] = (0, 0, 0)
    feature: Array = field(default_factory=lambda: np.zeros(0, np.float16), repr=False)

    @property
    def box(self) -> Array:
        """(2, 3) corners."""
        return np.asarray(self.position + np.outer((-0.5, 0.5), self.size))

    def meets(self, other: "Annotation", margin: float) -> bool:
        sides = zip(self.position, other.position, self.size, other.size, strict=True)
        return self.part == other.part and all(abs(a - b) <= (c + d) / 2 + margin for a, b, c, d in sides)

    def overlap(self, other: "Annotation") -> float:
        """The intersection over the union of their boxes, each a little larger, since a box may be one face."""
        if not self.meets(other, 0.1):
            return 0.0
        ours, theirs = (one.box + np.array([[-0.05], [0.05]]) for one in (self, other))
        common = np.prod(np.minimum(ours[1], theirs[1]) - np.maximum(ours[0], theirs[0]))
        return float(common / (np.prod(ours[1] - ours[0]) + np.prod(theirs[1] - theirs[0]) - common))

    def moved(self, motion: Pose) -> "Annotation":
        linear = motion[:3, :3]
        turn = math.atan2(linear[1, 0], linear[0, 0])
        # A box would grow with each small turn, so it only follows quarter turns.
        x, y, z = np.cbrt(np.linalg.det(linear)) * np.array(self.size)
        size = (x, y, z) if abs(linear[0, 0]) >= abs(linear[1, 0]) else (y, x, z)
        yaw = None if self.yaw is None else math.remainder(self.yaw + turn, math.tau)
        return replace(
            self, position=as_vector(transform(motion, np.array(self.position))), size=as_vector(size), yaw=yaw
        )


def as_vector(values: Iterable[float]) -> Vector:
    x, y, z = map(float, values)
    return x, y, z


def boxed(low: Array, high: Array) -> tuple[Vector, Vector]:
    """The position and the size."""
    return as_vector((low + high) / 2), as_vector(high - low)


def with_objects(annotations: list[Annotation], objects: list[Annotation]) -> list[Annotation]:
    """Each replaces that of its id. Past the limit, those go that have waited longest to be seen again."""
    if not objects:
        return annotations
    ids = {one.id for one in objects}
    kept = [one for one in annotations if one.kind is Kind.OBJECT and one.id not in ids] + objects
    return [one for one in annotations if one.kind is not Kind.OBJECT] + kept[-MAX_OBJECTS:]


def hung_on(annotations: list[Annotation], anchors: Mapping[int, Pose]) -> list[Annotation]:
    """Those that hang on no submap yet get the one of the nearest anchor. The same list if there are none."""
    if not anchors or all(one.submap != NO_ID for one in annotations):
        return annotations
    ids, places = list(anchors), np.array(list(anchors.values()))[:, :3, 3]

    def hung(one: Annotation) -> Annotation:
        return replace(one, submap=int(ids[np.linalg.norm(places - one.position, axis=1).argmin()]))

    return [hung(one) if one.submap == NO_ID else one for one in annotations]


def following(annotations: list[Annotation], motions: Mapping[int, tuple[Pose, int]]) -> list[Annotation]:
    """`motions` has each submap that moved, with the part that it is now in."""
    return [
        replace(one.moved(motions[one.submap][0]), part=motions[one.submap][1]) if one.submap in motions else one
        for one in annotations
    ]
