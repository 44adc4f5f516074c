"""Reads columns of voxels: how high the floor is in each place, and what stands on it."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.occupancy.grid import State, Tables, read_column

TILE = 8
"""The floor has one height in each square of this many columns a side."""

_STEEPEST = 0.09
_ROUGHNESS_M = 0.01
"""From tile to tile the floor may rise or fall by this slope, which is a wheelchair ramp's, plus this much."""
_LARGEST_RISE_M = 0.06
_FEWEST_COLUMNS = 6
_CLEARANCE_M = 0.15
"""A surface with another this close above it is the side of something, and not the floor."""
_SHALLOW_DROP_M = 0.25
"""A surface up to this far below the floor is a drop. A deeper one may be the storey below, and rays must show it."""


@compiled
def follow_floor(tables: Tables, corner: Array, start: Array, level: float, floor: Array) -> None:
    """Spread the floor's height from one tile to all, so that ramps and a slightly tilted map keep their floor.

    Where no floor was seen, a tile takes its neighbour's height, but only once all floor in reach has been followed.
    """
    rise = min(_STEEPEST * TILE * tables[5] + _ROUGHNESS_M, _LARGEST_RISE_M)
    layers = int((2 * rise + _CLEARANCE_M) / tables[5]) + 2
    states, heights = np.empty(layers, np.int8), np.empty(layers, np.float32)
    floor[:] = np.nan
    floor[start[0], start[1]] = level
    on_floor, off_floor = [(start[0], start[1])], [(start[0], start[1])]
    done_on = done_off = 0
    while done_on < len(on_floor) or done_off < len(off_floor):
        if done_on < len(on_floor):
            (x, y), done_on = on_floor[done_on], done_on + 1
        else:
            (x, y), done_off = off_floor[done_off], done_off + 1
        for i, j in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)):
            if 0 <= i < floor.shape[0] and 0 <= j < floor.shape[1] and np.isnan(floor[i, j]):
                found = _measure(tables, corner[0] + i * TILE, corner[1] + j * TILE, floor[x, y], rise, states, heights)
                floor[i, j] = floor[x, y] if np.isnan(found) else found
                (off_floor if np.isnan(found) else on_floor).append((i, j))


@inlined
def _measure(tables: Tables, x: int, y: int, level: float, rise: float, states: Array, heights: Array) -> float:
    """The mean height of a tile's bare surfaces within `rise` of a level, or NaN if they are too few."""
    bottom, total, count = int(np.floor((level - rise) / tables[5])), 0.0, 0
    for i in range(x, x + TILE):
        for j in range(y, y + TILE):
            read_column(tables, i, j, bottom, states, heights)
            column, surfaces, covered = 0.0, 0, False
            for height in heights:
                covered |= height > level + 2 * rise
                if abs(height - level) <= rise:
                    column, surfaces = column + height, surfaces + 1
            if surfaces and not covered:
                total, count = total + column / surfaces, count + 1
    return total / count if count >= _FEWEST_COLUMNS else np.nan


@compiled
def classify_columns(
    tables: Tables, corner: Array, floor: Array, step: float, height: float, floor_known: bool, cells: Array
) -> None:
    """The State of each column. Without a known floor, none is free and nothing is a drop."""
    voxel = tables[5]
    below = step + _SHALLOW_DROP_M if floor_known else 0.0
    layers = int((below + height) / voxel) + 2
    states, heights = np.empty(layers, np.int8), np.empty(layers, np.float32)
    for x in range(cells.shape[0]):
        for y in range(cells.shape[1]):
            level = floor[x // TILE, y // TILE]
            bottom = int(np.floor((level - below) / voxel))
            read_column(tables, corner[0] + x, corner[1] + y, bottom, states, heights)
            has_floor = blocked = doubtful = drops = False
            for z in range(layers):
                above, occupied = heights[z] - level, states[z] == State.OCCUPIED.value
                in_band = step < above <= height
                blocked, doubtful = blocked | (in_band & occupied), doubtful | in_band
                has_floor |= occupied & (abs(above) <= step)
                drops |= occupied & (above < -step)
                drops |= (states[z] == State.FREE.value) & ((bottom + z + 0.5) * voxel - level < -step)
            if blocked or (floor_known and drops and not has_floor):
                cells[x, y] = State.OCCUPIED.value
            else:
                cells[x, y] = State.FREE.value if floor_known and has_floor and not doubtful else State.UNKNOWN.value
