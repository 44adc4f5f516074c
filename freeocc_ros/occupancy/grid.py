"""The three-state voxel grid: the view of the map that every output is made from."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import VOXEL, BlockMask, BlockUpdate
from freeocc_ros.map import exchange
from freeocc_ros.map.index import SIDE, VoxelSet
from freeocc_ros.map.layers import BlockMap, DirtySet
from freeocc_ros.map.splats import CERTAIN
from freeocc_ros.occupancy import kernel, reading
from freeocc_ros.occupancy.devices import choose_projector
from freeocc_ros.occupancy.kernel import FREE_BELOW, OCCUPIED_ABOVE
from freeocc_ros.occupancy.layers import LAYERS, Voxels, affected
from freeocc_ros.occupancy.reading import STATES
from freeocc_ros.occupancy.reading import State as State
from freeocc_ros.occupancy.reading import Tables as Tables
from freeocc_ros.occupancy.reading import read_column as read_column

_FARTHEST_CELL = 2**23 - 1  # the block index wraps around beyond this
_SAME_STOREY_M = 0.5


class VoxelGrid:
    """Whatever has changed is projected when it is read."""

    _projected: int  # the revision
    _extent: Array

    def __init__(self, source: float | BlockMap, device: str = "cpu") -> None:
        """From a voxel size, it holds a map of its own, for `apply`. A given map, it follows in place."""
        self._projector = choose_projector(device)
        self._follow(source if isinstance(source, BlockMap) else BlockMap(source))

    def apply(self, update: BlockUpdate) -> None:
        if update.complete or update.voxel != self.voxel:
            blocks = BlockMap(update.voxel)
            blocks.revision = self.revision + 1
            self._follow(blocks)
        exchange.apply(self._blocks, update)

    def snapshot(self) -> BlockUpdate:
        return exchange.snapshot(self.project())

    def project(self) -> BlockMap:
        """Bring the voxels up to date, and return the map that holds them."""
        blocks = self._blocks
        if self._projected != blocks.revision:
            self._projector(blocks, affected(blocks, self._dirty.take(), self._extent))
            self._projected = blocks.revision
        return blocks

    @property
    def voxel(self) -> float:
        return self._blocks.voxel

    @property
    def revision(self) -> int:
        """Rises with every change."""
        return self._blocks.revision

    @property
    def stamp(self) -> float:
        return self._blocks.stamp

    @property
    def scaled(self) -> bool:
        """Whether lengths are metres."""
        return self._blocks.scaled

    @property
    def position(self) -> Array | None:
        return self._blocks.position

    @property
    def trail(self) -> Array:
        """(T, 3) places where the camera has been."""
        return self._blocks.trail

    @property
    def storey_trail(self) -> Array:
        """The part of the trail at about the camera's present height."""
        height = np.nan if self.position is None else self.position[2]
        return np.asarray(self.trail[np.abs(self.trail[:, 2] - height) < _SAME_STOREY_M])

    @property
    def extent(self) -> Array:
        """(2, 3): the lowest voxel, and one past the highest."""
        self.project()
        return self._extent

    @property
    def tables(self) -> Tables:
        """What compiled code needs for `read_column`."""
        return Tables(self.project().select(Voxels), self.voxel)

    def changed_blocks(self, revision: int) -> Array | None:
        """The (B, 3) blocks whose voxels may have changed since a revision, or None if the map was replaced."""
        blocks = self.project()
        return blocks.index.blocks[blocks.since(revision, "projected")] if revision >= self._began else None

    def changed_since(self, revision: int) -> Array | None:
        """A box like `extent` around `changed_blocks`."""
        if (blocks := self.changed_blocks(revision)) is None:
            return None
        low, high = self._extent
        corners = np.clip(SIDE * np.concatenate([blocks, blocks + 1]), low, high)
        return np.array([np.vstack([corners, high]).min(axis=0), np.vstack([corners, low]).max(axis=0)])

    def blocks(self) -> Array:
        """(B, 3), all that it holds."""
        index = self.project().index
        return index.blocks[1 : index.size].copy()

    def read_blocks(self, coordinates: Array) -> tuple[Array, Array]:
        """Of (B, 3) blocks: the (B, 512) States, and (B, 512, 3) colours, which are 0 unless a voxel is occupied."""
        blocks = self.project()
        rows = blocks.index.find(coordinates)
        states = blocks["state"][rows]
        return STATES[states], blocks["colour"][rows] * (states == kernel.OCCUPIED)[..., None]

    def occupied(self) -> Array:
        """(N,) VOXEL."""
        return self.likelier_than(OCCUPIED_ABOVE)

    def occupied_between(self, low: Array, high: Array) -> Array:
        """(N,) VOXEL of the blocks that overlap the voxels from `low` up to `high`."""
        return self._list(self.project().index.find_between(low >> 3, (high - 1) >> 3), OCCUPIED_ABOVE)

    def likelier_than(self, probability: float) -> Array:
        return self._list(self.project().rows, probability)

    def free_cells(self) -> Array:
        """(M, 3) int32."""
        return self.free().cells()

    def free(self) -> VoxelSet:
        blocks, free = self.project(), VoxelSet()
        observed = blocks.rows[blocks["free"][blocks.rows].any(axis=1)]
        for part in pager.in_parts(len(observed), 2 * SIDE**3):
            bits = np.packbits(blocks["state"][observed[part]] == kernel.FREE, axis=1, bitorder="little")
            free.add(BlockMask(blocks.index.blocks[observed[part]], bits.view(np.uint64)))
        return free

    def centres(self, cells: Array) -> Array:
        return (cells + 0.5) * self.voxel

    def states(self, points: Array) -> Array:
        """The State of each of (N, 3) points, as int8."""
        return self.read(points)[0]

    def read(self, points: Array) -> tuple[Array, Array]:
        """The State of each point, and its probability of being occupied: NaN where there is no evidence."""
        blocks, cells = self.project(), np.floor(np.asarray(points, np.float64).reshape(-1, 3) / self.voxel)
        inside = (np.abs(cells) < _FARTHEST_CELL).all(axis=1, keepdims=True)
        cells = np.ascontiguousarray(np.where(inside, cells, _FARTHEST_CELL), np.int32)
        at = blocks.index.find(cells >> 3), (cells & 7) @ (64, 8, 1)
        states, probability = STATES[blocks["state"][at]], blocks["probability"][at] / np.float32(CERTAIN)
        return states, np.where((states == State.FREE) | (probability > FREE_BELOW), probability, np.float32("nan"))

    def read_box(self, low: Array, high: Array) -> tuple[Array, Array]:
        """For voxels `low` up to `high`, indexed [x, y, z]: the State, and the height of any surface, else NaN."""
        shape = tuple(np.maximum(high - low, 0))
        states, heights = np.full(shape, State.UNKNOWN, np.int8), np.full(shape, np.nan, np.float32)
        reading.read_box(self.tables, low.astype(np.int64), high.astype(np.int64), states, heights)
        return states, heights

    def _follow(self, blocks: BlockMap) -> None:
        blocks.add_layers(*LAYERS)
        self._blocks, self._dirty, self._began, self._projected = blocks, DirtySet(blocks), blocks.revision, 0
        self._extent = np.array([[_FARTHEST_CELL] * 3, [-_FARTHEST_CELL] * 3])

    def _list(self, rows: Array, probability: float) -> Array:
        voxels, above = self._blocks.select(Voxels), int(probability * CERTAIN)
        rows = rows[voxels.halos["surface"][rows]]
        records = pager.zeros((reading.count_voxels(voxels.probability, rows, above),), VOXEL)
        reading.list_voxels(voxels, self.voxel, rows, above, records)
        return records
