"""What the query stage says. Places are in the map frame, in metres."""

import colorsys
from dataclasses import dataclass, field
from enum import Enum

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Vector


class Status(str, Enum):
    FOUND = "found"
    NOT_SEEN = "not_seen"
    GONE = "gone"
    NOT_UNDERSTOOD = "not_understood"


@dataclass(frozen=True)
class Match:
    """One object or room."""

    id: int  # stays with the object while the query stage runs, and is the same each time a map file is opened
    score: float  # 0..1, comparable between texts
    position: Vector  # the centre of its box
    size: Vector  # of its box, along the map's axes
    voxels: int
    last_seen: float  # stamp
    goal: tuple[float, float, float] | None  # x, y and yaw of a place to stand
    centres: Array = field(compare=False, repr=False)  # (voxels, 3) float32, for highlights
    room: str | None = None
    distance: float | None = None  # from the robot or the given origin to `position`, level and straight
    picture: bytes = field(default=b"", repr=False)  # a JPEG, or empty if the map holds none


@dataclass(frozen=True)
class DetachedMatch:
    """One object in a detached part. It has no position, since nobody knows where that part lies."""

    part: int
    score: float
    size: Vector  # of its box, along the part's own axes
    last_seen: float


@dataclass(frozen=True)
class Answer:
    text: str
    status: Status
    message: str
    matches: list[Match] = field(default_factory=list)  # best first; empty unless found
    detached: list[DetachedMatch] = field(default_factory=list)  # best first
    look: tuple[float, float, float] | None = None  # x, y and yaw of a place from which to search on

    @property
    def found(self) -> bool:
        return self.status is Status.FOUND


@dataclass(frozen=True)
class Room:
    id: int  # from 1
    name: str  # no other room has it
    storey: int  # counted from the lowest
    area: float  # of its floor
    position: Vector  # on its floor, far from its edges
    neighbours: list[int]  # the rooms that a doorway, an opening or a stair leads to
    outline: Array = field(compare=False, repr=False)  # (N, 2), whose last point is its first

    @property
    def colour(self) -> tuple[int, int, int]:
        red, green, blue = colorsys.hsv_to_rgb(0.382 * self.id % 1, 0.65, 0.95)
        return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class Entry:
    """One kind of thing in the map: a line of the inventory, and of the semantic colouring's legend."""

    name: str
    count: int
    voxels: int
    colour: tuple[int, int, int]
