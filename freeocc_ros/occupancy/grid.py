"""The three-state voxel grid: the view of the map that every output is made from."""

from enum import IntEnum

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import CellIndex, VoxelSet
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.updates import VOXEL, VoxelUpdate

OCCUPIED_ABOVE = 0.5
FREE_BELOW = 0.3
"""A swept voxel with a probability between the two is in doubt, and so unknown."""

_FARTHEST_CELL = 2**23 - 1  # the block index wraps around beyond this


class State(IntEnum):
    """The values of a ROS OccupancyGrid."""

    UNKNOWN = -1
    FREE = 0
    OCCUPIED = 100


class VoxelGrid:
    def __init__(self, voxel: float) -> None:
        self.clear(voxel)

    def clear(self, voxel: float) -> None:
        self.voxel = voxel
        self.stamp = 0.0
        self.cells = CellIndex()
        self.swept = VoxelSet()
        self._voxels = np.zeros(1, VOXEL)
        self._trail = np.zeros((0, 3), np.float32)
        self._trail_length = 0

    def apply(self, update: VoxelUpdate) -> None:
        if update.complete or update.voxel != self.voxel:
            self.clear(update.voxel)
        self.store(self.cells.add(np.ascontiguousarray(update.voxels["cell"])), update)

    def store(self, rows: Array, update: VoxelUpdate) -> None:
        """`apply`, for a caller that already has the voxels' rows in `cells`."""
        self.stamp = update.stamp
        self._voxels = with_room(self._voxels, self.cells.size)
        _scatter(self._voxels, rows, update.voxels)
        self.swept.add(update.swept)
        if len(update.trail):
            start, self._trail_length = self._trail_length, self._trail_length + len(update.trail)
            self._trail = with_room(self._trail, self._trail_length)
            self._trail[start : self._trail_length] = update.trail

    @property
    def trail(self) -> Array:
        """(T, 3) places where the camera has been."""
        return self._trail[: self._trail_length]

    def snapshot(self) -> VoxelUpdate:
        return VoxelUpdate(
            self.voxel, self.stamp, True, self.likelier_than(0.0), self.swept.content(), self.trail.copy()
        )

    def occupied(self) -> Array:
        """(N,) VOXEL."""
        return self.likelier_than(OCCUPIED_ABOVE)

    def likelier_than(self, probability: float) -> Array:
        voxels = self._voxels[: self.cells.size]
        return voxels.take(np.flatnonzero(voxels["probability"] > probability))

    def free_cells(self) -> Array:
        """(M, 3) int32."""
        return self.free().cells()

    def free(self) -> VoxelSet:
        free = VoxelSet(self.swept.content())
        free.discard(np.ascontiguousarray(self.likelier_than(FREE_BELOW)["cell"]))
        return free

    def centres(self, cells: Array) -> Array:
        return (cells + 0.5) * self.voxel

    def states(self, points: Array) -> Array:
        """The State of each of (N, 3) points, as int8."""
        return self.read(points)[0]

    def read(self, points: Array) -> tuple[Array, Array]:
        """The State of each point, and its probability of being occupied: NaN where there is no evidence."""
        cells = np.floor(np.asarray(points, np.float64).reshape(-1, 3) / self.voxel)
        inside = (np.abs(cells) < _FARTHEST_CELL).all(axis=1)
        cells = np.ascontiguousarray(np.where(inside[:, None], cells, _FARTHEST_CELL), np.int32)
        probability, swept = self._voxels["probability"][self.cells.find(cells)], self.swept.holds(cells)
        states = np.full(len(cells), State.UNKNOWN, np.int8)
        states[swept & (probability <= FREE_BELOW)] = State.FREE
        states[probability > OCCUPIED_ABOVE] = State.OCCUPIED
        return states, np.where(swept | (probability > FREE_BELOW), probability, np.float32("nan"))


@compiled_in_place
def _scatter(table: Array, rows: Array, records: Array) -> None:
    for i in range(len(rows)):
        table[rows[i]] = records[i]
