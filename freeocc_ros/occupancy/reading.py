"""Reads projected voxels, in compiled code."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.map.index import SIDE, find_block, place_of
from freeocc_ros.map.splats import CERTAIN, SUBVOXELS
from freeocc_ros.occupancy.kernel import FREE_BELOW, INDEX_BITS
from freeocc_ros.occupancy.layers import Voxels, neighbour_of


class Tables(NamedTuple):
    voxels: Voxels
    voxel: float


class State(IntEnum):
    """The values of a ROS OccupancyGrid."""

    UNKNOWN = -1
    FREE = 0
    OCCUPIED = 100


STATES = np.array(list(State), np.int8)
"""For each value of the layer `state`."""


@inlined
def read_column(tables: Tables, x: int, y: int, bottom: int, states: Array, heights: Array) -> None:
    """Fill in the State, and the height of any surface or else NaN, of voxels from `bottom` up."""
    voxels, voxel, top = tables.voxels, tables.voxel, bottom + len(states)
    for k in range(bottom >> 3, (top + 7) >> 3):
        row = find_block(voxels.table, x >> 3, y >> 3, k)
        for z in range(max(k * SIDE, bottom), min((k + 1) * SIDE, top)):
            place = place_of(x, y, z)
            states[z - bottom], heights[z - bottom] = STATES[voxels.state[row, place]], np.nan
            if voxels.probability[row, place] > FREE_BELOW * CERTAIN:
                home, at = _strongest(voxels, row, place)
                heights[z - bottom] = min(max(_coordinate(voxels, home, voxels.splats[at], 2), z), z + 1) * voxel


@compiled_in_place
def read_box(tables: Tables, low: Array, high: Array, states: Array, heights: Array) -> None:
    for x in range(low[0], high[0]):
        for y in range(low[1], high[1]):
            read_column(tables, x, y, low[2], states[x - low[0], y - low[1]], heights[x - low[0], y - low[1]])


@compiled_in_place
def count_voxels(probability: Array, rows: Array, above: int) -> int:
    count = 0
    for row in rows:
        for place in range(SIDE**3):
            count += probability[row, place] > above
    return count


@compiled_in_place
def list_voxels(voxels: Voxels, voxel: float, rows: Array, above: int, records: Array) -> None:
    count = 0
    for row in rows:
        for place in range(SIDE**3):
            if voxels.probability[row, place] > above:
                home, at = _strongest(voxels, row, place)
                record, splat = records[count], voxels.splats[at]
                record["probability"] = voxels.probability[row, place] / CERTAIN
                record["last_seen"], record["patch"] = splat["last_seen"], splat["patch"]
                for axis in range(3):
                    record["cell"][axis] = voxels.blocks[row, axis] * SIDE + (place >> 6 - 3 * axis & 7)
                    record["point"][axis] = _coordinate(voxels, home, splat, axis) * voxel
                    record["colour"][axis] = voxels.colour[row, place, axis]
                count += 1


@inlined
def _strongest(voxels: Voxels, row: Any, place: int) -> tuple[Any, Any]:
    """Of the splat that adds most to a voxel: the row of its block, and its own."""
    source = np.int64(voxels.source[row, place])
    home = neighbour_of(voxels, row, source >> INDEX_BITS)
    return home, voxels.headers[home]["start"] + (source & 2**INDEX_BITS - 1)


@inlined
def _coordinate(voxels: Voxels, home: Any, splat: Any, axis: int) -> Any:
    """In voxels."""
    return voxels.blocks[home, axis] * SIDE + splat["position"][axis] / SUBVOXELS
