"""What rays say about the space before their first hit, found by projecting that space into the depth image."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import ALL, ONE, SIDE, VoxelSet, bit_of, find_block, lowest_bit
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import SweptBlocks
from freeocc_ros.gaussians.depth_view import TEXEL, DepthView, rotate_to_camera, to_camera, to_pixel, variance_at
from freeocc_ros.gaussians.evidence import FLOOR, MISS, trust
from freeocc_ros.gaussians.frustum import NEAR_M
from freeocc_ros.gaussians.table import GaussianTable, mark, remove

SWEEP_MARGIN = 0.6
"""In voxels: how far a ray must go past a voxel's centre to sweep it, on top of the margin for noise."""
SWEEP_SIGMAS = 2.0

MISS_MARGIN = 0.5
"""In voxels: how far the depth all around a Gaussian must lie behind it, on top of the margin for noise."""
MISS_SIGMAS = 1.0
CERTAIN_SIGMAS = 4.0
"""A gap of this many standard deviations counts in full, however noisy the reading."""


def sweep(seen: DepthView, blocks: Array, clearance: Array, known: VoxelSet) -> SweptBlocks:
    """The voxels of these blocks that the view sweeps and that are not yet in `known`."""
    found, bits = np.empty_like(blocks), np.empty((len(blocks), SIDE), np.uint64)
    count = _sweep(seen.view, seen.nearest, blocks, clearance, known.index.table, known.bits, found, bits)
    return SweptBlocks(found[:count], bits[:count])


def erode(table: GaussianTable, seen: DepthView, blocks: Array, keyframe: int) -> None:
    """Lower the log-odds of the Gaussians that the view sees through, and prune those that have none left."""
    rows = table.index.find(blocks)
    _erode(seen.view, seen.nearest, rows, keyframe, table.gaussians, table.tallies, table.blocks, table.changed)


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


@compiled_in_place
def _erode(
    view: Any,
    nearest: Array,
    rows: Array,
    keyframe: int,
    gaussians: Array,
    tallies: Array,
    blocks: Array,
    changed: Array,
) -> None:
    for block in rows:
        for word in range(SIDE):
            bits = blocks[block]["filled"][word]
            while bits:
                place = word * 64 + lowest_bit(bits)
                bits &= bits - ONE
                row = blocks[block]["heads"][place]
                while row:
                    gaussian, following = gaussians[row], gaussians[row]["next"]
                    miss = 0.0 if gaussian["keyframe"] == keyframe else _miss(view, nearest, gaussian)
                    if miss > 0.0:
                        gaussian["log_odds"] -= miss
                        mark(blocks, changed, block, place)
                        if gaussian["log_odds"] < FLOOR:
                            remove(gaussians, tallies, blocks[block], place, row)
                    row = following


@inlined
def _miss(view: Any, nearest: Array, gaussian: Any) -> Any:
    """The evidence that a Gaussian is gone."""
    x, y, z = to_camera(view, gaussian["mean"][0], gaussian["mean"][1], gaussian["mean"][2])
    u, v = to_pixel(view, x, y, z)
    if not (NEAR_M < z <= view["max_range"] and 0.0 <= u < view["width"] and 0.0 <= v < view["height"]):
        return 0.0
    variance = variance_at(view, z)
    sigma = np.sqrt(variance)
    behind = z + MISS_MARGIN * view["voxel"] + MISS_SIGMAS * sigma
    if nearest[int(v) // TEXEL, int(u) // TEXEL] <= behind:
        return 0.0
    radius, depth = 1.0, np.float32(np.inf)
    for row in range(max(int(v - radius) // TEXEL, 0), min(int(v + radius) // TEXEL + 1, nearest.shape[0])):
        for column in range(max(int(u - radius) // TEXEL, 0), min(int(u + radius) // TEXEL + 1, nearest.shape[1])):
            depth = min(depth, nearest[row, column])
    if depth <= behind:
        return 0.0
    return MISS if depth > behind + CERTAIN_SIGMAS * sigma else MISS * trust(variance, view["voxel"])
