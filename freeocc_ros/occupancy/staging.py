"""What goes to the GPU and comes back, as plain rows of numbers, since CuPy has no records."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.updates import SPLAT
from freeocc_ros.map.index import ONE, SIDE
from freeocc_ros.map.splats import SELF
from freeocc_ros.occupancy.layers import Voxels, neighbour_of

# There a splat is the 16-bit words of SPLAT from its position on.
_OFFSETS = {name: field[1] // 2 for name, field in (SPLAT.fields or {}).items()}
_FIRST, _STRIDE = _OFFSETS["position"], SPLAT.itemsize // 2
POSITION, SPREAD, OPACITY, COLOUR = (_OFFSETS[name] - _FIRST for name in ("position", "spread", "opacity", "colour"))
SPLAT_WORDS = _STRIDE - _FIRST

FREE_AT = 1 + 3 * 27
JOB_WORDS = FREE_AT + 16
"""A block's job: how many blocks reach it, the start, count and neighbour number of each, and then its free bits."""

SURFACE_BYTES = 7 * SIDE**3


@compiled_in_place
def stage_splats(headers: Array, pool: Array, rows: Array, staged: Array) -> tuple[int, int]:
    """Each splat of as many blocks as fit, followed by its row in the pool. Returns how many blocks and splats."""
    count, words = 0, staged.reshape(-1)
    for i in range(len(rows)):
        start, length = headers[rows[i]]["start"], headers[rows[i]]["count"]
        if count + length > len(staged):
            return i, count
        for at in range(start, start + length):
            source, target = np.uint64(at * _STRIDE + _FIRST), np.uint64(count * (SPLAT_WORDS + 2))
            for word in range(SPLAT_WORDS):
                words[target + np.uint64(word)] = pool[source + np.uint64(word)]
            words[target + np.uint64(SPLAT_WORDS)], words[target + np.uint64(SPLAT_WORDS + 1)] = at, at >> 16
            count += 1
    return len(rows), count


@compiled
def stage_jobs(voxels: Voxels, rows: Array, jobs: Array) -> tuple[Array, int]:
    """Returns the rows in the order of their jobs, and how many at the front have or had a surface."""
    ordered, front, back, free = np.empty_like(rows), 0, len(rows), voxels.free.view(np.int32)
    for row in rows:
        halo, runs = voxels.halos[row], 0
        sources = np.uint64(halo["sources"] | (voxels.headers[row]["count"] > 0) << SELF)
        if sources or halo["surface"]:
            at, front = front, front + 1
        else:
            at = back = back - 1
        ordered[at], halo["surface"], job = row, sources != 0, jobs[at]
        while sources:
            n, sources = lowest_bit(sources), sources & (sources - ONE)
            header = voxels.headers[neighbour_of(voxels, row, n)]
            job[3 * runs + 1], job[3 * runs + 2], job[3 * runs + 3] = header["start"], header["count"], n
            runs += 1
        job[0] = runs
        _copy(free[row], job[FREE_AT:])
    return ordered, front


@compiled
def store_results(voxels: Voxels, rows: Array, states: Array, surfaces: Array) -> None:
    """An empty block gets only its state, which leaves the pages of its other layers untouched."""
    probability, source = voxels.probability.view(np.uint8), voxels.source.view(np.uint8)
    colour = voxels.colour.reshape(len(voxels.colour), -1)
    for i in range(len(rows)):
        _copy(states[i], voxels.state[rows[i]])
    for i in range(len(surfaces)):
        _copy(surfaces[i, : 2 * SIDE**3], probability[rows[i]])
        _copy(surfaces[i, 2 * SIDE**3 : 4 * SIDE**3], source[rows[i]])
        _copy(surfaces[i, 4 * SIDE**3 :], colour[rows[i]])


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]
