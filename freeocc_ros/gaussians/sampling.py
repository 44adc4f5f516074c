"""Chooses the pixels to bin: a sparse lattice for the shape of things, and one more for each voxel that it misses."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.gaussians.depth_view import TILE

SAMPLES_PER_VOXEL = 1.4
"""The lattice is as sparse as it can be with this many samples along a voxel's edge."""

EDGE_STEP = 0.015
"""Neighbouring depths that differ by more than this share are on different surfaces."""

NO_VOXEL = -1
_TAG_BITS = 10
_SPARE_PIXELS = 12.0
"""Where a voxel spans more pixels than this, every second row is enough to find it."""


@compiled_in_place
def choose_strides(view: Any, tiles: Array, strides: Array) -> int:
    """The lattice's step in each tile, or 0 to skip it. Returns the number of samples."""
    samples = 0
    for row in range(len(tiles)):
        for column in range(tiles.shape[1]):
            nearest, farthest = tiles[row, column, 0], tiles[row, column, 1]
            stride = 0
            if farthest > 0.0 and nearest <= view["max_range"]:
                stride = 2
                while 2 * stride * SAMPLES_PER_VOXEL <= _pixels_per_voxel(view, farthest) and 2 * stride < TILE:
                    stride *= 2
                samples += (TILE // stride) ** 2
            strides[row, column] = stride
    return samples


@inlined
def _pixels_per_voxel(view: Any, z: float) -> Any:
    return view["voxel"] * min(view["fx"], view["fy"]) / min(z, view["max_range"])


@inlined
def is_supported(depth: Array, v: int, u: int) -> Any:
    """Whether two neighbours lie on a pixel's surface. Stereo leaves lone pixels hanging in the air at edges."""
    z, left, right = depth[v, u], max(u - 1, 0), min(u + 1, depth.shape[1] - 1)
    tolerance = z * np.float32(EDGE_STEP)
    if max(abs(depth[v, left] - z), abs(depth[v, right] - z)) < tolerance:
        return True
    alike = 0
    for row in range(max(v - 1, 0), min(v + 2, len(depth))):
        for column in range(left, right + 1):
            alike += abs(depth[row, column] - z) < tolerance
    return alike > 2


@inlined
def tag_of(x: Any, y: Any, z: Any) -> Any:
    """Tells a voxel from all others nearby, in 30 bits."""
    mask = np.int32(2**_TAG_BITS - 1)
    return np.int32((x & mask) | ((y & mask) << _TAG_BITS) | ((z & mask) << 2 * _TAG_BITS))


@inlined
def slot_of(tag: Any, known: Array) -> Any:
    return ((np.int64(tag) * 0x9E3779B1) >> 20) & (len(known) - 1)


@compiled
def find_stragglers(view: Any, depth: Array, tiles: Array, phase: int, known: Array, pixels: Array) -> int:
    """List a pixel (v, u) of each voxel whose tag is not in the cache `known`, so that no thin thing is missed.

    Every region of equal tags has a first pixel, unlike those to its left and above. Only those are looked up.
    """
    width = depth.shape[1]
    tags, above = np.full(width + 2, NO_VOXEL, np.int32), np.full(width + 2, NO_VOXEL, np.int32)
    firsts = np.zeros(-(-width // 64) * 64, np.uint8)
    words, across = firsts.view(np.uint64), ((np.arange(width) - view["cx"]) / view["fx"]).astype(np.float32)
    count = 0
    for band in range(len(tiles)):
        step = 2 if _pixels_per_voxel(view, tiles[band, :, 1].max()) > _SPARE_PIXELS else 1
        for v in range(band * TILE + phase % step, min((band + 1) * TILE, len(depth)), step):
            tags, above = above, tags
            _tag_row(view, v, depth[v], across, tags[1:-1])
            _mark_firsts(tags, above, firsts[:width])
            for start in range(0, width, 64):
                bits = _gather_bits(words, start // 8)
                while bits:
                    u = start + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    slot = slot_of(tags[u + 1], known)
                    if known[slot] == tags[u + 1]:
                        continue
                    if is_supported(depth, v, u):
                        known[slot], pixels[count, 0], pixels[count, 1] = tags[u + 1], v, u
                        count += 1
                    else:
                        tags[u + 1] = NO_VOXEL
    return count


@inlined
def _gather_bits(words: Array, first: int) -> Any:
    """64 bytes of 0 or 1 as the bits of one word."""
    bits = np.uint64(0)
    for i in range(8):
        bits |= ((words[first + i] * np.uint64(0x0102040810204080)) >> np.uint64(56)) << np.uint64(8 * i)
    return bits


@compiled_in_place
def _tag_row(view: Any, v: int, depths: Array, across: Array, tags: Array) -> None:
    r, per_metre, down = view["rotation"], 1.0 / view["voxel"], (v - view["cy"]) / view["fy"]
    ux, uy, uz = np.float32(r[0, 0] * per_metre), np.float32(r[1, 0] * per_metre), np.float32(r[2, 0] * per_metre)
    vx = np.float32((r[0, 1] * down + r[0, 2]) * per_metre)
    vy = np.float32((r[1, 1] * down + r[1, 2]) * per_metre)
    vz = np.float32((r[2, 1] * down + r[2, 2]) * per_metre)
    # Tags repeat, so the camera can be moved to where all coordinates are small and positive: truncating is flooring.
    ox, oy, oz = _wrapped(view, 0), _wrapped(view, 1), _wrapped(view, 2)
    max_range = np.float32(view["max_range"])
    for u in range(len(depths)):
        z, right = depths[u], across[u]
        near = min(z, max_range)
        tag = tag_of(
            np.int32(ox + (vx + ux * right) * near),
            np.int32(oy + (vy + uy * right) * near),
            np.int32(oz + (vz + uz * right) * near),
        )
        tags[u] = tag if (z > np.float32(0.0)) & (z <= max_range) else np.int32(NO_VOXEL)


@inlined
def _wrapped(view: Any, axis: int) -> Any:
    return np.float32((view["position"][axis] / view["voxel"]) % 2**_TAG_BITS + 4 * 2**_TAG_BITS)


@compiled_in_place
def _mark_firsts(tags: Array, above: Array, firsts: Array) -> None:
    for u in range(len(firsts)):
        tag = tags[u + 1]
        firsts[u] = (tag != NO_VOXEL) & (tag != tags[u]) & (tag != above[u + 1]) & (tag != above[u + 2])
