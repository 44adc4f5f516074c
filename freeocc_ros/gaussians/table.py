"""The Gaussians, in the map frame, indexed by the voxel that holds each centre."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import ONE, SIDE, BlockIndex, bit_of, place_of
from freeocc_ros.core.intrinsics import lowest_bit, prefetch
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import MAX_PER_VOXEL, SPLAT
from freeocc_ros.gaussians.evidence import opacity

GAUSSIAN = np.dtype(
    [
        ("last_seen", "f8"),
        ("mean", "f4", 3),
        ("covariance", "f4", 6),  # xx xy xz yy yz zz
        ("weight", "f4"),  # discounted sum of area / σ²; 0 marks an unused row
        ("log_odds", "f4"),
        ("support", "f4"),
        ("closest", "f4"),  # the least depth at which it was hit
        ("submap", "i4"),
        ("patch", "i4"),
        ("keyframe", "i4"),  # the last one that hit it
        ("next", "i4"),  # in its voxel's chain, or in the chain of unused rows
        ("colour", "u1", 3),
    ],
    align=True,
)

BLOCK = np.dtype(
    [
        ("filled", "u8", SIDE),  # voxels that hold a Gaussian
        ("changed", "u8", SIDE),  # voxels not yet handed on
        ("heads", "i4", SIDE**3),  # the first Gaussian of each voxel
    ],
    align=True,
)

USED, LIVING, SPARE = range(3)
"""The tallies: rows ever used, Gaussians alive, and the first unused row."""


class GaussianTable:
    def __init__(self) -> None:
        self.gaussians = np.zeros(1, GAUSSIAN)
        self.tallies = np.array([1, 0, 0])
        self.index = BlockIndex()
        self.blocks = np.zeros(1, BLOCK)
        self.changed = np.zeros(1, np.bool_)  # per block
        self.unsaved = np.zeros(1, np.bool_)  # per block; also set by changes that projection can't see
        self.places = np.empty(SIDE**3, np.int64)  # scratch for `list_voxels`

    def __len__(self) -> int:
        return int(self.tallies[LIVING])

    @property
    def used(self) -> Array:
        """The rows that have ever held a Gaussian."""
        return self.gaussians[: self.tallies[USED]]

    def make_room(self, cells: Array) -> Array:
        """Room for one more Gaussian in each of (N, 3) voxels. Returns the rows of their blocks."""
        rows = self.index.add(cells, 3)
        self.blocks, self.changed = with_room(self.blocks, self.index.size), with_room(self.changed, self.index.size)
        self.gaussians = with_room(self.gaussians, len(self) + len(cells) + 1)
        self.unsaved = with_room(self.unsaved, self.index.size)
        self.unsaved[rows] = True
        return rows

    def members(self, block_rows: Array | None = None) -> tuple[Array, Array]:
        """The rows and the (N, 3) voxels of the Gaussians in some blocks or in all, each chain in its order."""
        chosen = np.arange(1, self.index.size, dtype=np.int32) if block_rows is None else block_rows
        most = min(len(self), MAX_PER_VOXEL * SIDE**3 * len(chosen))
        rows, cells = np.empty(most, np.int32), np.empty((most, 3), np.int32)
        count = _list_members(self.gaussians, self.blocks, self.index.blocks, chosen, self.places, rows, cells)
        return rows[:count], cells[:count]

    def take_out(self, rows: Array, cells: Array) -> Array:
        """Remove Gaussians from their (N, 3) voxels, and return them."""
        taken, homes = self.gaussians.take(rows), self.index.add(cells, 3)
        _remove_all(self.gaussians, self.tallies, self.blocks, self.changed, homes, rows, cells)
        self.unsaved[homes] = True
        return taken

    def mark_changed(self, cells: Array) -> None:
        homes = self.index.add(cells, 3)
        _mark_cells(self.blocks, self.changed, homes, cells)
        self.unsaved[homes] = True

    def take_changes(self) -> tuple[Array, Array, Array]:
        """The voxels that changed since the last call, their counts and their splats."""
        rows = np.flatnonzero(self.changed[: self.index.size])
        self.changed[rows] = False
        return self._splats(rows, everything=False)

    def forget_changes(self) -> None:
        self.blocks["changed"][np.flatnonzero(self.changed)], self.changed[:] = 0, False

    def all_splats(self) -> tuple[Array, Array, Array]:
        return self._splats(np.arange(1, self.index.size), everything=True)

    def _splats(self, rows: Array, everything: bool) -> tuple[Array, Array, Array]:
        size = _count_voxels(self.blocks, rows, everything)
        cells, counts = np.empty((size, 3), np.int32), np.empty(size, np.uint8)
        splats = (pager.zeros if everything else np.zeros)((min(len(self), MAX_PER_VOXEL * size),), SPLAT)
        held = self.gaussians, self.blocks, self.index.blocks
        count = _list_splats(*held, rows, everything, self.places, cells, counts, splats)
        return cells, counts, splats[:count]


@inlined
def mark(blocks: Array, changed: Array, block: int, place: int) -> None:
    blocks[block]["changed"][place >> 6] |= bit_of(place)
    changed[block] = True


@inlined
def append(gaussians: Array, tallies: Array, block: Any, place: int, last: int) -> Any:
    """An unused row, linked in after `last`, the end of the voxel's chain."""
    row = tallies[SPARE]
    if row:
        tallies[SPARE] = gaussians[row]["next"]
    else:
        row = tallies[USED]
        tallies[USED] += 1
    tallies[LIVING] += 1
    gaussians[row]["next"] = 0
    if last:
        gaussians[last]["next"] = row
    else:
        block["heads"][place] = row
        block["filled"][place >> 6] |= bit_of(place)
    return row


@inlined
def remove(gaussians: Array, tallies: Array, block: Any, place: int, row: int) -> None:
    previous = block["heads"][place]
    if previous == row:
        block["heads"][place] = gaussians[row]["next"]
        if gaussians[row]["next"] == 0:
            block["filled"][place >> 6] &= ~bit_of(place)
    else:
        while gaussians[previous]["next"] != row:
            previous = gaussians[previous]["next"]
        gaussians[previous]["next"] = gaussians[row]["next"]
    gaussians[row]["weight"], gaussians[row]["next"] = 0.0, tallies[SPARE]
    tallies[SPARE] = row
    tallies[LIVING] -= 1


@inlined
def write_cell(cells: Array, i: int, origins: Array, block: int, place: int) -> None:
    cells[i, 0] = origins[block, 0] * SIDE + (place >> 6)
    cells[i, 1] = origins[block, 1] * SIDE + ((place >> 3) & 7)
    cells[i, 2] = origins[block, 2] * SIDE + (place & 7)


@compiled_in_place
def _remove_all(
    gaussians: Array, tallies: Array, blocks: Array, changed: Array, homes: Array, rows: Array, cells: Array
) -> None:
    for i in range(len(rows)):
        place = place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        mark(blocks, changed, homes[i], place)
        remove(gaussians, tallies, blocks[homes[i]], place, rows[i])


@compiled_in_place
def _mark_cells(blocks: Array, changed: Array, rows: Array, cells: Array) -> None:
    for i in range(len(rows)):
        mark(blocks, changed, rows[i], place_of(cells[i, 0], cells[i, 1], cells[i, 2]))


@inlined
def list_voxels(gaussians: Array, block: Any, chosen: Array, places: Array) -> int:
    """The places of a block's voxels whose bits are set. Their first Gaussians start to load."""
    count = 0
    for word in range(SIDE):
        bits = chosen[word]
        while bits:
            places[count] = word * 64 + lowest_bit(bits)
            prefetch(gaussians, block["heads"][places[count]])
            bits, count = bits & (bits - ONE), count + 1
    return count


@compiled_in_place
def _list_members(
    gaussians: Array, blocks: Array, origins: Array, chosen: Array, places: Array, rows: Array, cells: Array
) -> int:
    count = 0
    for block in chosen:
        for i in range(list_voxels(gaussians, blocks[block], blocks[block]["filled"], places)):
            row = blocks[block]["heads"][places[i]]
            while row:
                rows[count] = row
                write_cell(cells, count, origins, block, places[i])
                count, row = count + 1, gaussians[row]["next"]
    return count


@compiled_in_place
def _count_voxels(blocks: Array, rows: Array, everything: bool) -> int:
    count = 0
    for block in rows:
        for word in range(SIDE):
            bits = blocks[block]["filled"][word] if everything else blocks[block]["changed"][word]
            while bits:
                bits &= bits - ONE
                count += 1
    return count


@compiled_in_place
def _list_splats(
    gaussians: Array,
    blocks: Array,
    origins: Array,
    rows: Array,
    everything: bool,
    places: Array,
    cells: Array,
    counts: Array,
    splats: Array,
) -> int:
    voxels = count = 0
    for block in rows:
        held = blocks[block]
        for i in range(list_voxels(gaussians, held, held["filled"] if everything else held["changed"], places)):
            write_cell(cells, voxels, origins, block, places[i])
            row, first = held["heads"][places[i]], count
            while row:
                _write_splat(splats[count], gaussians[row])
                count, row = count + 1, gaussians[row]["next"]
            counts[voxels] = count - first
            voxels += 1
        for word in range(0 if everything else SIDE):
            held["changed"][word] = 0
    return count


@inlined
def _write_splat(splat: Any, gaussian: Any) -> None:
    splat["last_seen"], splat["patch"] = gaussian["last_seen"], gaussian["patch"]
    splat["opacity"] = opacity(gaussian)
    for axis, diagonal in enumerate((0, 3, 5)):
        splat["mean"][axis], splat["colour"][axis] = gaussian["mean"][axis], gaussian["colour"][axis]
        splat["spread"][axis] = np.sqrt(gaussian["covariance"][diagonal])
