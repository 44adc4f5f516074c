"""The projector's layers of the block map, and the halo: which blocks' splats reach into which."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.map.index import SIDE, find_block
from freeocc_ros.map.layers import BlockMap, Layer
from freeocc_ros.map.splats import NEIGHBOURS, SELF

HALO = np.dtype(
    [
        ("reach", "u4"),  # as in its header, when it was last projected
        ("sources", "u4"),  # bit n: neighbour n has a splat that reaches this block
        ("surface", "?"),  # whether any voxel may have a probability
    ],
    align=True,
)

LAYERS = (
    Layer("halos", HALO),
    Layer("state", np.uint8, (SIDE**3,)),
    Layer("probability", np.uint16, (SIDE**3,)),
    Layer("source", np.uint16, (SIDE**3,)),  # this and the next mean nothing where the probability is 0
    Layer("colour", np.uint8, (SIDE**3, 3)),
    Layer("projected", np.int64),  # the revision at which it last was
)


class Voxels(NamedTuple):
    table: Array
    blocks: Array
    headers: Array
    splats: Array
    free: Array
    halos: Array
    state: Array
    probability: Array
    source: Array
    colour: Array
    projected: Array


def affected(blocks: BlockMap, dirty: Array, extent: Array) -> Array:
    """The rows to project: the dirty ones, and those that they reach or reached. Widens a (2, 3) box of voxels."""
    reached, links = _reached(blocks["headers"], blocks["halos"], blocks.index.blocks, dirty)
    rows = blocks.add(reached)
    return _link(blocks.select(Voxels), dirty, rows, links, blocks.revision, extent)


@inlined
def neighbour_of(voxels: Voxels, row: Any, n: Any) -> Any:
    if n == SELF:
        return np.int64(row)
    x, y, z = voxels.blocks[row, 0], voxels.blocks[row, 1], voxels.blocks[row, 2]
    return find_block(voxels.table, x + NEIGHBOURS[n, 0], y + NEIGHBOURS[n, 1], z + NEIGHBOURS[n, 2])


@compiled
def _reached(headers: Array, halos: Array, blocks: Array, dirty: Array) -> tuple[Array, Array]:
    """The neighbours, and for each the source bit to set there or, inverted, to clear."""
    reached, links, count = np.empty((26 * len(dirty), 3), np.int32), np.empty(26 * len(dirty), np.int8), 0
    for row in dirty:
        reach = headers[row]["reach"]
        either, halos[row]["reach"] = np.uint64(reach | halos[row]["reach"]), reach
        while either:
            n, either = lowest_bit(either), either & (either - np.uint64(1))
            for axis in range(3):
                reached[count, axis] = blocks[row, axis] + NEIGHBOURS[n, axis]
            links[count] = 26 - n if reach >> n & 1 else ~(26 - n)
            count += 1
    return reached[:count], links[:count]


@compiled
def _link(voxels: Voxels, dirty: Array, reached: Array, links: Array, revision: int, extent: Array) -> Array:
    for i in range(len(reached)):
        halo, link = voxels.halos[reached[i]], links[i]
        halo["sources"] = halo["sources"] | 1 << link if link >= 0 else halo["sources"] & ~(1 << ~link)
    rows, count = np.concatenate((dirty, reached)), 0
    for row in rows:
        if voxels.projected[row] == revision:
            continue
        voxels.projected[row], rows[count] = revision, row
        count += 1
        if voxels.headers[row]["count"] or voxels.halos[row]["sources"] or voxels.free[row].any():
            for axis in range(3):
                low = voxels.blocks[row, axis] * SIDE
                extent[0, axis], extent[1, axis] = min(extent[0, axis], low), max(extent[1, axis], low + SIDE)
    return rows[:count]
