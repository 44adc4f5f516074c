"""Keeps every voxel's splats, and lists for each changed voxel the splats that can reach it."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import CellIndex, find_slot
from freeocc_ros.core.intrinsics import AHEAD, lowest_bit, prefetch
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import MAX_PER_VOXEL, SPLAT, GaussianUpdate
from freeocc_ros.occupancy.kernel import CANDIDATE_COLUMNS, CUTOFF, LOGISTIC

# Neighbour n of a voxel lies at (n // 9 − 1, n // 3 % 3 − 1, n % 3 − 1), so its opposite is 26 − n.
_NEIGHBOURS = np.indices((3, 3, 3), np.int32).reshape(3, -1).T.copy() - 1
_SELF = 13
_SLACK = 1.001  # lists a splat that rounding might let through the kernel's cut-off

_LINKS = np.dtype(
    [
        ("members", "i4", MAX_PER_VOXEL),  # rows of the splat pool
        ("reach", "u4"),  # bit n: a member reaches neighbour n
        ("sources", "u4"),  # bit n: neighbour n reaches this voxel
        ("count", "u1"),
        ("listed", "?"),
    ],
    align=True,
)


class Candidates(NamedTuple):
    rows: Array  # (V,) of the voxels to project
    cells: Array  # (V, 3)
    starts: Array  # (V + 1,) into the two below
    values: Array  # (K, CANDIDATE_COLUMNS) float32
    splats: Array  # (K,) rows of the pool


class SplatMirror:
    def __init__(self, cells: CellIndex) -> None:
        self.pool = np.zeros(1, SPLAT)
        self._pool_size = 1
        self._cells = cells
        self._links = np.zeros(1, _LINKS)

    def apply(self, update: GaussianUpdate) -> Candidates:
        rows = self._cells.add(update.cells)
        self._links = with_room(self._links, self._cells.size)
        self.pool = with_room(self.pool, self._pool_size + len(update.splats))
        affected = np.empty(len(rows), np.uint32)
        self._pool_size, spills = _store(
            self._links,
            self.pool,
            self._pool_size,
            rows,
            update.cells,
            update.counts,
            update.splats,
            update.voxel,
            affected,
        )

        cells = np.empty((len(rows) + spills, 3), np.int32)
        bits = np.empty(len(cells), np.int8)
        _list_affected(self._links, rows, update.cells, affected, cells, bits)
        rows = self._cells.add(cells)
        self._links = with_room(self._links, self._cells.size)
        voxels, most = _link(self._links, rows, cells, bits)

        starts, splats = np.empty(voxels + 1, np.int32), np.empty(most, np.int32)
        values = np.empty((most, CANDIDATE_COLUMNS), np.float32)
        table, slots = self._cells.index.table, self._cells.slots
        _gather(table, slots, self._links, self.pool, rows, cells, update.voxel, starts, values, splats)
        return Candidates(rows[:voxels], cells[:voxels], starts, values[: starts[-1]], splats)


@inlined
def _count_bits(mask: Any) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@inlined
def _sides(splat: Any, axis: int, cell: int, voxel: float) -> tuple[float, float, float]:
    """The kernel's exponent on one axis, for the voxel below, the splat's own and the one above."""
    above_floor = splat["mean"][axis] - cell * voxel
    rate = LOGISTIC / splat["spread"][axis]
    return above_floor * rate, 0.0, (voxel - above_floor) * rate


@inlined
def _reach(splat: Any, x: int, y: int, z: int, voxel: float) -> int:
    along_x, along_y, along_z = _sides(splat, 0, x, voxel), _sides(splat, 1, y, voxel), _sides(splat, 2, z, voxel)
    mask, limit = 0, CUTOFF * _SLACK
    for i in range(3):
        if along_x[i] < limit:
            for j in range(3):
                if along_x[i] + along_y[j] < limit:
                    for k in range(3):
                        mask |= int(along_x[i] + along_y[j] + along_z[k] < limit) << (9 * i + 3 * j + k)
    return mask


@compiled_in_place
def _store(
    links: Array,
    pool: Array,
    size: int,
    rows: Array,
    cells: Array,
    counts: Array,
    splats: Array,
    voxel: float,
    affected: Array,
) -> tuple[int, int]:
    """Replace each voxel's splats, and note the neighbours that the old or the new ones reach."""
    taken = spills = 0
    for i in range(len(rows)):
        prefetch(links, rows[min(i + 2 * AHEAD, len(rows) - 1)])
        prefetch(pool, links[rows[min(i + AHEAD, len(rows) - 1)]]["members"][0])
        link, reach = links[rows[i]], 0
        for member in range(counts[i]):
            if link["members"][member] == 0:
                link["members"][member] = size
                size += 1
            pool[link["members"][member]] = splats[taken]
            reach |= _reach(splats[taken], cells[i, 0], cells[i, 1], cells[i, 2], voxel)
            taken += 1
        reach &= ~(1 << _SELF)
        affected[i] = reach | link["reach"]
        spills += _count_bits(np.int64(affected[i]))
        link["reach"], link["count"] = reach, counts[i]
    return size, spills


@compiled_in_place
def _list_affected(links: Array, rows: Array, changed: Array, affected: Array, cells: Array, bits: Array) -> None:
    """Each changed voxel and its affected neighbours. `bits` is the source bit to set there or, inverted, to clear."""
    listed = 0
    for i in range(len(rows)):
        mask = np.int64(affected[i]) | (1 << _SELF)
        while mask:
            neighbour = lowest_bit(np.uint64(mask))
            mask &= mask - 1
            for axis in range(3):
                cells[listed, axis] = changed[i, axis] + _NEIGHBOURS[neighbour, axis]
            bits[listed] = 26 - neighbour if links[rows[i]]["reach"] >> neighbour & 1 else ~(26 - neighbour)
            listed += 1


@compiled_in_place
def _link(links: Array, rows: Array, cells: Array, bits: Array) -> tuple[int, int]:
    """Record who reaches whom, and move the distinct voxels to the front. Returns their count and a bound on K."""
    distinct = 0
    for i in range(len(rows)):
        link = links[rows[i]]
        if bits[i] >= 0:
            link["sources"] |= 1 << bits[i]
        else:
            link["sources"] &= ~(1 << ~bits[i])
        if not link["listed"]:
            link["listed"] = True
            rows[distinct] = rows[i]
            for axis in range(3):
                cells[distinct, axis] = cells[i, axis]
            distinct += 1
    most = 0
    for i in range(distinct):
        link = links[rows[i]]
        link["listed"] = False
        most += link["count"] + MAX_PER_VOXEL * _count_bits(np.int64(link["sources"]))
    return distinct, most


@compiled_in_place
def _gather(
    table: Array,
    slots: Array,
    links: Array,
    pool: Array,
    rows: Array,
    cells: Array,
    voxel: float,
    starts: Array,
    values: Array,
    splats: Array,
) -> None:
    listed, per_metre = 0, 1.0 / voxel
    for i in range(len(starts) - 1):
        starts[i] = listed
        prefetch(links, rows[min(i + 2 * AHEAD, len(rows) - 1)])
        prefetch(pool, links[rows[min(i + AHEAD, len(rows) - 1)]]["members"][0])
        link, sources = links[rows[i]], np.int64(links[rows[i]]["sources"])
        while True:
            for member in range(link["count"]):
                splat = pool[link["members"][member]]
                for axis in range(3):
                    values[listed, axis] = splat["mean"][axis] * per_metre - (cells[i, axis] + 0.5)
                    values[listed, 3 + axis] = splat["spread"][axis] * per_metre
                values[listed, 6], splats[listed] = splat["opacity"], link["members"][member]
                listed += 1
            if sources == 0:
                break
            n = lowest_bit(np.uint64(sources))
            sources &= sources - 1
            x, y, z = cells[i, 0] + _NEIGHBOURS[n, 0], cells[i, 1] + _NEIGHBOURS[n, 1], cells[i, 2] + _NEIGHBOURS[n, 2]
            link = links[find_slot(table, slots, x, y, z)]
    starts[-1] = listed
