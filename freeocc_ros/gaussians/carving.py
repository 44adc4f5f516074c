"""Sweeps the space that rays pass before their first hit, by projecting that space into the depth image."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import ONE, SIDE, VoxelSet, find_block
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.updates import SweptBlocks
from freeocc_ros.gaussians.depth_view import DepthView, block_centre, project_slab, slab_offsets, variance_at

SWEEP_MARGIN = 0.5
"""In voxels: how far a ray must go past a voxel's centre to sweep it, on top of the margin for noise."""
SWEEP_SIGMAS = 0.3
"""Few, because the test already takes the nearest of 16 noisy pixels."""


def sweep(seen: DepthView, blocks: Array, clearance: Array, known: VoxelSet) -> SweptBlocks:
    """The voxels of these blocks that the view sweeps and that are not yet in `known`."""
    return SweptBlocks(*_sweep(seen.view, seen.nearest, blocks, clearance, known.index.table, known.bits))


@compiled
def _sweep(
    view: Any, nearest: Array, blocks: Array, clearance: Array, index: Array, known: Array
) -> tuple[Array, Array]:
    found, bits, count = np.empty_like(blocks), np.empty((len(blocks), SIDE), np.uint64), 0
    offsets, texels, depths, flat = (
        slab_offsets(view),
        np.empty(64, np.uint32),
        np.empty(64, np.float32),
        nearest.ravel(),
    )
    for b in range(len(blocks)):
        row, centre = find_block(index, blocks[b, 0], blocks[b, 1], blocks[b, 2]), block_centre(view, blocks, b)
        margin = np.float32(SWEEP_MARGIN * view["voxel"] + SWEEP_SIGMAS * np.sqrt(variance_at(view, centre[2])))
        added = np.uint64(0)
        for word in range(SIDE):
            swept = ~known[row, word]
            if swept and clearance[b] <= margin:
                project_slab(view, centre, offsets, word, texels, depths)
                swept = _in_front(swept, flat, texels, depths, margin)
            bits[count, word] = swept
            added |= swept
        if added:
            found[count, 0], found[count, 1], found[count, 2] = blocks[b, 0], blocks[b, 1], blocks[b, 2]
            count += 1
    return found[:count], bits[:count]


@inlined
def _in_front(wanted: Any, nearest: Array, texels: Array, depths: Array, margin: Any) -> Any:
    passed = np.uint64(0)
    while wanted:
        bit = np.uint64(lowest_bit(wanted))
        wanted &= wanted - ONE
        passed |= np.uint64(nearest[texels[bit]] > depths[bit] + margin) << bit
    return passed
