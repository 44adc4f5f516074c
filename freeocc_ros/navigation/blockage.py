"""What keeps a robot from a goal. A person glimpsed in a doorway stays on the map until it looks there again."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.navigation.reach import clearance, descend, distance_to, spread
from freeocc_ros.occupancy.grid import State

_DRIVEN, _UNKNOWN, _NEAR_OBSTACLE, _OBSTACLE = 3.0, 10.0, 30.0, 300.0
"""The cost of a cell in which the robot does not fit. One in which it does costs 1."""
_ON_TRAIL_M = 0.1
_FIRST_STRETCH_M = 1.0


def blockage(ground: GroundMap, position: Array, goal: Array, radius: float, trail: Array) -> Array:
    """A mask of the cells that first block the likeliest way. It is empty if the way is open."""
    room, occupied, last = clearance(ground), ground.cells == State.OCCUPIED, np.array(ground.cells.shape[::-1]) - 1
    costs = np.where(distance_to(occupied) * ground.resolution > radius, _UNKNOWN, _NEAR_OBSTACLE)
    costs[occupied] = _OBSTACLE
    costs[distance_to(_mask_of(ground, trail)) * ground.resolution <= _ON_TRAIL_M] = _DRIVEN
    costs[room > radius] = 1.0
    start, end = (np.clip(ground.pixels(place), 0, last) for place in (position, goal))
    way = descend(spread(costs, start[1], start[0]), end)
    tight = ground.centres(way[room[way[:, 1], way[:, 0]] <= radius])
    tight = tight[np.linalg.norm(tight - position[:2], axis=1) > radius]  # it can leave the place where it stands
    first = tight[: round(_FIRST_STRETCH_M / ground.resolution)]
    near = distance_to(_mask_of(ground, first)) * ground.resolution <= radius + ground.resolution
    return np.asarray(near & (ground.cells != State.FREE))


def _mask_of(ground: GroundMap, places: Array) -> Array:
    mask, pixels = np.zeros(ground.cells.shape, bool), ground.pixels(places)
    x, y = pixels[((pixels >= 0) & (pixels < mask.shape[::-1])).all(axis=1)].T
    mask[y, x] = True
    return mask
