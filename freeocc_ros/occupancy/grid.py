"""The three-state voxel grid: the view of the map that every output is made from."""

from collections import deque
from enum import IntEnum
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import SIDE, CellIndex, VoxelSet, bit_of, find_block, place_of
from freeocc_ros.core.intrinsics import AHEAD, prefetch
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import VOXEL, VoxelUpdate

OCCUPIED_ABOVE = 0.5
FREE_BELOW = 0.3
"""A swept voxel with a probability between the two is in doubt, and so unknown."""

_FARTHEST_CELL = 2**23 - 1  # the block index wraps around beyond this
_REMEMBERED_UPDATES = 256
_SAME_STOREY_M = 0.5


Tables = tuple[Array, Array, Array, Array, Array, float]


class State(IntEnum):
    """The values of a ROS OccupancyGrid."""

    UNKNOWN = -1
    FREE = 0
    OCCUPIED = 100


class VoxelGrid:
    def __init__(self, voxel: float) -> None:
        self.revision = 0  # counts changes
        self.clear(voxel)

    def clear(self, voxel: float) -> None:
        self.voxel = float(voxel)
        self.stamp = 0.0
        self.cells = CellIndex()
        self.swept = VoxelSet()
        self._voxels = np.zeros(1, VOXEL)
        self._trail = np.zeros((0, 3), np.float32)
        self._trail_length = 0
        self.position: Array | None = None
        self.scaled = True  # whether lengths are metres
        self.extent = np.array([[_FARTHEST_CELL] * 3, [-_FARTHEST_CELL] * 3])  # lowest voxel, and one past the highest
        self.revision += 1
        self._touched: deque[Array] = deque(maxlen=_REMEMBERED_UPDATES)

    def apply(self, update: VoxelUpdate) -> None:
        if update.complete or update.voxel != self.voxel:
            self.clear(update.voxel)
        self.store(self.cells.add(np.ascontiguousarray(update.voxels["cell"])), update)

    def store(self, rows: Array, update: VoxelUpdate) -> None:
        """`apply`, for a caller that already has the voxels' rows in `cells`."""
        self.stamp, self.position, self.scaled = update.stamp, update.position, update.scaled
        self._voxels = with_room(self._voxels, self.cells.size)
        touched = np.empty((2, 3), np.int64)
        _scatter(self._voxels, rows, update.voxels, update.swept.blocks, touched, self.extent)
        self._touched.append(touched)
        self.revision += 1
        self.swept.put(update.swept)
        if update.retraced:
            self._trail_length = 0
        if len(update.trail):
            start, self._trail_length = self._trail_length, self._trail_length + len(update.trail)
            self._trail = with_room(self._trail, self._trail_length)
            self._trail[start : self._trail_length] = update.trail

    def changed_since(self, revision: int) -> Array | None:
        """A box like `extent` around all changes since a revision, or None if anything may have changed."""
        if self.revision - revision > len(self._touched):
            return None
        boxes = np.array([*self._touched, self.extent[::-1]][len(self._touched) - (self.revision - revision) :])
        return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])

    @property
    def trail(self) -> Array:
        """(T, 3) places where the camera has been."""
        return self._trail[: self._trail_length]

    @property
    def storey_trail(self) -> Array:
        """The part of the trail at about the camera's present height."""
        height = np.nan if self.position is None else self.position[2]
        return np.asarray(self.trail[np.abs(self.trail[:, 2] - height) < _SAME_STOREY_M])

    @property
    def tables(self) -> Tables:
        """What compiled code needs for `read_column`."""
        return (
            self.cells.index.table,
            self.cells.slots,
            self._voxels,
            self.swept.index.table,
            self.swept.bits,
            self.voxel,
        )

    def snapshot(self) -> VoxelUpdate:
        return VoxelUpdate(
            self.voxel,
            self.stamp,
            True,
            self.likelier_than(0.0),
            self.swept.content(),
            self.trail.copy(),
            self.position,
            self.scaled,
        )

    def occupied(self) -> Array:
        """(N,) VOXEL."""
        return self.likelier_than(OCCUPIED_ABOVE)

    def occupied_between(self, low: Array, high: Array) -> Array:
        """(N,) VOXEL of the blocks that overlap the voxels from `low` up to `high`."""
        rows = self.cells.slots.take(self.cells.index.find_between(low >> 3, (high - 1) >> 3), axis=0).ravel()
        rows = rows[rows > 0]
        return self._voxels.take(rows[self._voxels["probability"][rows] > OCCUPIED_ABOVE])

    def likelier_than(self, probability: float) -> Array:
        voxels = self._voxels[: self.cells.size]
        return pager.take(voxels, np.flatnonzero(voxels["probability"] > probability))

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
        inside = (np.abs(cells) < _FARTHEST_CELL).all(axis=1, keepdims=True)
        cells = np.ascontiguousarray(np.where(inside, cells, _FARTHEST_CELL), np.int32)
        probability, swept = self._voxels["probability"][self.cells.find(cells)], self.swept.holds(cells)
        states = np.empty(len(cells), np.int8)
        _classify(probability, swept, states)
        return states, np.where(swept | (probability > FREE_BELOW), probability, np.float32("nan"))

    def read_box(self, low: Array, high: Array) -> tuple[Array, Array]:
        """For voxels `low` up to `high`, indexed [x, y, z]: the State, and the height of any surface, else NaN."""
        shape = tuple(np.maximum(high - low, 0))
        states, heights = np.full(shape, State.UNKNOWN, np.int8), np.full(shape, np.nan, np.float32)
        _read_box(self.tables, low.astype(np.int64), high.astype(np.int64), states, heights)
        return states, heights


@inlined
def _state(probability: float, swept: Any) -> int:
    if probability > OCCUPIED_ABOVE:
        return State.OCCUPIED.value
    return State.FREE.value if swept and probability <= FREE_BELOW else State.UNKNOWN.value


@compiled_in_place
def _classify(probability: Array, swept: Array, states: Array) -> None:
    for i in range(len(states)):
        states[i] = _state(probability[i], swept[i])


@compiled_in_place
def _scatter(table: Array, rows: Array, records: Array, swept: Array, touched: Array, extent: Array) -> None:
    """Store the records, put a box around them and the swept blocks, and widen the extent by it."""
    for i in range(len(rows)):
        prefetch(table, rows[min(i + AHEAD, len(rows) - 1)])
        table[rows[i]] = records[i]
    for axis in range(3):
        low, high = _FARTHEST_CELL, -_FARTHEST_CELL
        for i in range(len(rows)):
            low, high = min(low, records[i]["cell"][axis]), max(high, records[i]["cell"][axis] + 1)
        for i in range(len(swept)):
            low, high = min(low, swept[i, axis] * SIDE), max(high, (swept[i, axis] + 1) * SIDE)
        touched[0, axis], touched[1, axis] = low, high
        extent[0, axis], extent[1, axis] = min(extent[0, axis], low), max(extent[1, axis], high)


@inlined
def read_column(tables: Tables, x: int, y: int, bottom: int, states: Array, heights: Array) -> None:
    """Fill in the State, and the height of any surface or else NaN, of voxels from `bottom` up."""
    index, slots, voxels, swept_index, swept, voxel = tables
    top = bottom + len(states)
    for k in range(bottom >> 3, (top + 7) >> 3):
        block, word = find_block(index, x >> 3, y >> 3, k), swept[find_block(swept_index, x >> 3, y >> 3, k), x & 7]
        for z in range(max(k * SIDE, bottom), min((k + 1) * SIDE, top)):
            place = place_of(x, y, z)
            held = voxels[slots[block, place]]
            states[z - bottom], heights[z - bottom] = _state(held["probability"], word & bit_of(place)), np.nan
            if held["probability"] > FREE_BELOW:
                heights[z - bottom] = min(max(held["point"][2], z * voxel), (z + 1) * voxel)


@compiled_in_place
def _read_box(tables: Tables, low: Array, high: Array, states: Array, heights: Array) -> None:
    for x in range(low[0], high[0]):
        for y in range(low[1], high[1]):
            read_column(tables, x, y, low[2], states[x - low[0], y - low[1]], heights[x - low[0], y - low[1]])
