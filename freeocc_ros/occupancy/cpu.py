"""Runs the projection under Numba. One iteration owns a block, and each splat goes to the voxels that it reaches."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import claim, lowest_bit, prefetch_all
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.threads import in_parallel
from freeocc_ros.core.updates import MAX_PER_BLOCK
from freeocc_ros.map.index import ONE, SIDE, place_of
from freeocc_ros.map.layers import BlockMap
from freeocc_ros.map.splats import BEYOND, FACES, NEIGHBOURS, REACH_SIGMAS, SELF, own_rows, place_of_splat, voxel_of
from freeocc_ros.occupancy import kernel
from freeocc_ros.occupancy.layers import Voxels, neighbour_of

gap_in_sigmas, alpha_of, after, rank_of, probability_of, state_of = map(inlined, kernel.SHARED)

_BLOCKS_PER_CLAIM = 4
_BLOCK_S = 1e-6


def project(blocks: BlockMap, rows: Array) -> None:
    in_parallel(_project, _BLOCK_S * len(rows), blocks.select(Voxels), rows)


@compiled
def _project(counter: Array, voxels: Voxels, rows: Array) -> None:
    transmittance, ranks = np.empty(SIDE**3, np.float32), np.empty(SIDE**3, np.uint32)
    listed = np.empty(MAX_PER_BLOCK + 1, np.uint16)
    _project_claimed(counter, voxels, rows, transmittance, ranks, listed)


@compiled_in_place
def _project_claimed(
    counter: Array, voxels: Voxels, rows: Array, transmittance: Array, ranks: Array, listed: Array
) -> None:
    first = claim(counter, _BLOCKS_PER_CLAIM)
    while first < len(rows):
        for i in range(first, min(first + _BLOCKS_PER_CLAIM, len(rows))):
            prefetch_all(own_rows(voxels.splats, voxels.headers[rows[min(i + 1, len(rows) - 1)]]))
            _project_block(voxels, rows[i], transmittance, ranks, listed)
        first = claim(counter, _BLOCKS_PER_CLAIM)


@inlined
def _project_block(voxels: Voxels, row: int, transmittance: Array, ranks: Array, listed: Array) -> None:
    halo, splats = voxels.halos[row], own_rows(voxels.splats, voxels.headers[row])
    surface = len(splats) > 0 or halo["sources"] != 0
    if surface or halo["surface"]:
        sums, count = (transmittance, ranks, voxels.colour[row]), np.uint64(0)
        _reset(transmittance, ranks)
        for i in range(len(splats)):
            _add(sums, place_of_splat(splats[i]), np.float32(splats[i]["opacity"]), splats[i], SELF, i)
            listed[count] = i
            count += np.uint64(splats[i]["spills"] != 0)
        _spill(sums, splats, listed[:count], SELF)
        sources = np.uint64(halo["sources"])
        while sources:
            n, sources, count = lowest_bit(sources), sources & (sources - ONE), np.uint64(0)
            splats, faces = own_rows(voxels.splats, voxels.headers[neighbour_of(voxels, row, n)]), FACES[26 - n]
            for i in range(len(splats)):
                listed[count] = i
                count += np.uint64(splats[i]["leaves"] & faces == faces)
            _spill(sums, splats, listed[:count], n)
        _store(transmittance, ranks, voxels.probability[row], voxels.source[row])
    halo["surface"] = surface
    # Reading row 0 leaves the pages of an empty block untouched.
    _classify(voxels.probability[row if surface else 0], voxels.free[row], voxels.state[row])


@compiled_in_place
def _reset(transmittance: Array, ranks: Array) -> None:
    for place in range(len(ranks)):
        transmittance[place], ranks[place] = 1.0, 0


@inlined
def _add(sums: Any, place: int, alpha: Any, splat: Any, neighbour: int, index: Any) -> None:
    transmittance, ranks, colours = sums
    transmittance[place], rank = after(transmittance[place], alpha), rank_of(alpha, neighbour, index)
    if rank > ranks[place]:
        ranks[place] = rank
        colours[place, 0], colours[place, 1], colours[place, 2] = (
            splat["colour"][0],
            splat["colour"][1],
            splat["colour"][2],
        )


@inlined
def _spill(sums: Any, splats: Array, chosen: Array, neighbour: int) -> None:
    """Add some of a neighbour's splats to the voxels around their own that lie in this block."""
    a, b, c = SIDE * NEIGHBOURS[neighbour, 0], SIDE * NEIGHBOURS[neighbour, 1], SIDE * NEIGHBOURS[neighbour, 2]
    for i in chosen:
        splat = splats[i]
        own, position, spread = voxel_of(splat), splat["position"], splat["spread"]
        around = np.uint64(BEYOND[splat["spills"]])
        while around:
            n, around = lowest_bit(around), around & (around - ONE)
            x, y, z = (
                np.int64(own[0]) + NEIGHBOURS[n, 0],
                np.int64(own[1]) + NEIGHBOURS[n, 1],
                np.int64(own[2]) + NEIGHBOURS[n, 2],
            )
            sigmas = gap_in_sigmas(position[0], spread[0], x) + gap_in_sigmas(position[1], spread[1], y)
            sigmas += gap_in_sigmas(position[2], spread[2], z)
            if (((x + a) | (y + b) | (z + c)) >> 3 == 0) & (sigmas < np.float32(REACH_SIGMAS)):
                _add(sums, place_of(x, y, z), alpha_of(splat["opacity"], sigmas), splat, neighbour, i)


@compiled_in_place
def _store(transmittance: Array, ranks: Array, probability: Array, source: Array) -> None:
    for place in range(len(ranks)):
        probability[place], source[place] = probability_of(transmittance[place]), ranks[place]


@compiled_in_place
def _classify(probability: Array, free: Array, state: Array) -> None:
    for word in range(SIDE):
        bits = free[word]
        for bit in range(64):
            state[64 * word + bit] = state_of(probability[64 * word + bit], bits >> np.uint64(bit) & ONE)
