"""Frontiers: where free cells border on unknown space."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.ground import GroundMap, GroundMapper
from freeocc_ros.navigation.reach import distance_to
from freeocc_ros.occupancy.grid import State

_HUGGING_M = 0.12
"""Unknown cells this close to an obstacle are its own fringe."""
_SHORTEST_M = 0.3
_CONTEXT_M = 0.6  # a change of the grid bears on frontiers no farther away


def frontiers(ground: GroundMap) -> list[Array]:
    """Each stretch of free cells that borders on open, unknown space, as its (N, 2) centres. The longest come first."""
    edge = (ground.cells == State.FREE) & (distance_to(open_unknown(ground)) < 1.5)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(edge.view(np.uint8))
    pixels, sizes = np.argwhere(edge)[np.argsort(labels[edge], kind="stable"), ::-1], stats[1:count, cv2.CC_STAT_AREA]
    stretches = np.split(ground.centres(pixels), np.cumsum(sizes))
    return sorted((one for one in stretches if len(one) * ground.resolution >= _SHORTEST_M), key=len)[::-1]


def open_unknown(ground: GroundMap) -> Array:
    open_space = distance_to(ground.cells == State.OCCUPIED) * ground.resolution > _HUGGING_M
    return np.asarray((ground.cells == State.UNKNOWN) & open_space)


class FrontierCells:
    """Follows a GroundMapper, and searches again only what it has redrawn."""

    def __init__(self, mapper: GroundMapper) -> None:
        self._mapper, self._centres = mapper, np.zeros((0, 2))

    def current(self) -> Array:
        """(N, 2) centres of the cells of all frontiers."""
        ground = self._mapper.current()
        if (box := self._mapper.take_redrawn()) is not None:
            middle, reach = box.mean(axis=0), np.ptp(box, axis=0).max() / 2 + _CONTEXT_M
            found = np.vstack([np.zeros((0, 2)), *frontiers(ground.around(middle, reach + _CONTEXT_M))])
            old, new = (np.abs(one - middle).max(axis=1, initial=0.0) < reach for one in (self._centres, found))
            self._centres = np.vstack([self._centres[~old], found[new]])
        return self._centres
