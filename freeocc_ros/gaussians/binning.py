"""Bins a block's samples into cells, and keeps each cell's moments."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import AHEAD, prefetch
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.gaussians.depth_view import F
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.splats import SUBVOXELS

AREA, FIRST, SECOND, COLOUR, VARIANCE = 0, 1, 4, 10, 13
"""Columns of the moments: sums of area, of positions in the voxel, of their products, of colours and of σ²."""
_COLUMNS = 14
_CELLS = 8 * SIDE**3


class Bins(NamedTuple):
    """One thread's scratch."""

    cells: Array  # (_CELLS + 1,) in the order in which they were first hit
    slots: Array  # (_CELLS,) each one's place in that order, plus 1
    moments: Array  # (_CELLS + 1, 16) in that order, lengths in voxels


@compiled
def new_bins() -> Bins:
    return Bins(np.empty(_CELLS + 1, np.uint16), np.zeros(_CELLS, np.uint16), np.empty((_CELLS + 1, 16), F))


@compiled_in_place
def bin_samples(samples: Array, order: Array, first: int, last: int, bins: Bins) -> int:
    """Returns the number of cells that were hit."""
    cells, slots, moments, count = bins.cells, bins.slots, bins.moments, np.uint64(0)
    for i in range(np.uint64(first), np.uint64(last)):
        prefetch(samples, order[min(int(i) + AHEAD, len(order) - 1)])
        one = samples[order[i]]
        cell, area, position, colour = one["cell"], one["area"], one["position"], one["colour"]
        # A cell's first sample finds its row ready, so that no branch depends on it.
        for column in range(16):
            moments[count, column] = 0.0
        cells[count], held = cell, np.uint64(slots[cell])
        count += np.uint64(held == 0)
        slots[cell] = held = held if held else count
        x, y, z = _inset(position[0]), _inset(position[1]), _inset(position[2])
        red, green, blue = F(colour[0]), F(colour[1]), F(colour[2])
        terms = (F(1), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z, red, green, blue, one["variance"])
        for column in range(_COLUMNS):
            moments[held - np.uint64(1), column] += area * terms[column]
    for cell in cells[:count]:
        slots[cell] = 0
    return np.int64(count)  # type: ignore[return-value]


@inlined
def _inset(position: Any) -> Any:
    return F(position & (SUBVOXELS - 1)) * F(1 / SUBVOXELS)
