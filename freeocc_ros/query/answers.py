"""What the query stage says. Places are in the map frame, in metres."""

from dataclasses import dataclass, field

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Vector


@dataclass(frozen=True)
class Match:
    """One object."""

    id: int  # stays with the object while the query stage runs, and is the same each time a map file is opened
    score: float  # 0..1, comparable between texts
    position: Vector  # the centre of its box
    size: Vector  # of its box, along the map's axes
    voxels: int
    last_seen: float  # stamp
    goal: tuple[float, float, float] | None  # x, y and yaw of a place to stand
    centres: Array = field(compare=False, repr=False)  # (voxels, 3) float32, for highlights


@dataclass(frozen=True)
class Sighting:
    """One object in a detached part. It has no position, since nobody knows where that part lies."""

    part: int
    score: float
    size: Vector  # of its box, along the part's own axes
    last_seen: float


@dataclass(frozen=True)
class Answer:
    text: str
    found: bool
    message: str
    matches: list[Match] = field(default_factory=list)  # best first; empty unless found
    detached: list[Sighting] | None = field(default_factory=list)  # best first; None where only the message tells


@dataclass(frozen=True)
class Entry:
    """One kind of thing in the map: a line of the inventory, and of the semantic colouring's legend."""

    name: str
    count: int
    voxels: int
    colour: tuple[int, int, int]
