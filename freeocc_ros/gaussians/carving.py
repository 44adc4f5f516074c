"""Sweeps the space that rays pass before their first hit, by projecting that space into the depth image."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import ONE, SIDE, VoxelSet, find_block, lowest_bit
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.updates import SweptBlocks
from freeocc_ros.gaussians.depth_view import TEXEL, DepthView, rotate_to_camera, to_camera, to_pixel, variance_at
from freeocc_ros.gaussians.frustum import NEAR_M

SWEEP_MARGIN = 0.5
"""In voxels: how far a ray must go past a voxel's centre to sweep it, on top of the margin for noise."""
SWEEP_SIGMAS = 0.7


def sweep(seen: DepthView, blocks: Array, clearance: Array, known: VoxelSet) -> SweptBlocks:
    """The voxels of these blocks that the view sweeps and that are not yet in `known`."""
    found, bits = np.empty_like(blocks), np.empty((len(blocks), SIDE), np.uint64)
    count = _sweep(seen.view, seen.nearest, blocks, clearance, known.index.table, known.bits, found, bits)
    return SweptBlocks(found[:count], bits[:count])


@compiled_in_place
def _sweep(
    view: Any, nearest: Array, blocks: Array, clearance: Array, index: Array, known: Array, found: Array, bits: Array
) -> int:
    voxel, width, height, max_range = view["voxel"], view["width"], view["height"], view["max_range"]
    xx, xy, xz = rotate_to_camera(view, voxel, 0.0, 0.0)
    yx, yy, yz = rotate_to_camera(view, 0.0, voxel, 0.0)
    zx, zy, zz = rotate_to_camera(view, 0.0, 0.0, voxel)
    count = 0
    for b in range(len(blocks)):
        i, j, k = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        row = find_block(index, i, j, k)
        x0, y0, z0 = to_camera(view, (i * SIDE + 0.5) * voxel, (j * SIDE + 0.5) * voxel, (k * SIDE + 0.5) * voxel)
        margin = SWEEP_MARGIN * voxel + SWEEP_SIGMAS * np.sqrt(variance_at(view, z0 + 3.5 * (xz + yz + zz)))
        added = np.uint64(0)
        for word in range(SIDE):
            wanted, swept = ~known[row, word], np.uint64(0)
            if clearance[b] > margin:
                wanted, swept = swept, wanted
            while wanted:
                bit = lowest_bit(wanted)
                wanted &= wanted - ONE
                dy, dz = bit >> 3, bit & 7
                z = z0 + word * xz + dy * yz + dz * zz
                u, v = to_pixel(view, x0 + word * xx + dy * yx + dz * zx, y0 + word * xy + dy * yy + dz * zy, z)
                if (z > NEAR_M) & (z <= max_range) & (u >= 0.0) & (u < width) & (v >= 0.0) & (v < height):
                    swept |= np.uint64(nearest[int(v) // TEXEL, int(u) // TEXEL] > z + margin) << np.uint64(bit)
            bits[count, word] = swept
            added |= swept
        if added:
            found[count, 0], found[count, 1], found[count, 2] = i, j, k
            count += 1
    return count
