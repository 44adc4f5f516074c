"""Free space as evidence with an age. Rays carve it, by projecting each voxel's centre into the depth image."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import pack_bits
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.paging import pager
from freeocc_ros.gaussians.depth_view import NEAR_M, TEXEL, F, rotate_to_camera, variance_at
from freeocc_ros.gaussians.state import FreeEvidence
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.layers import BlockMap, Layer

MARGIN = 0.5
"""In voxels: how far a ray must go past a voxel's centre to free it, on top of the margin for noise."""
MARGIN_SIGMAS = F(0.3)
"""Few, because the test already takes the nearest of 16 noisy pixels."""

MOST_VIEWS = 8  # a power of two
OLDEST_S = 255
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)  # bits to bytes

LAYERS = (
    Layer("free_views", np.uint8, (SIDE**3,)),
    Layer("free_stamps", np.float64),
    Layer("free_ages", np.uint8, (SIDE**3,)),
    Layer(
        "counted", np.dtype([("bits", "u8", SIDE), ("submap", "i8")], align=True)
    ),  # seen free from this submap within the stamp's second
)
"""As in FreeEvidence. The layer `free` has a bit set wherever `free_views` is not 0."""


class Evidence(NamedTuple):
    free: Array
    free_views: Array
    free_stamps: Array
    free_ages: Array
    counted: Array


class Scratch(NamedTuple):
    offsets: Array  # (8, 3, 64) from a block's corner to its voxels' centres, in the camera's axes
    texels: Array  # (64,)
    depths: Array  # (64,)
    readings: Array  # (64,)
    flags: Array  # (64,) uint8
    words: Array  # the same bytes


@compiled
def new_scratch(view: Any) -> Scratch:
    offsets, voxel, flags = np.empty((SIDE, 3, 64), F), F(view["voxel"]), np.empty(64, np.uint8)
    for word in range(SIDE):
        for bit in range(64):
            x, y, z = F(word) + F(0.5), F(bit >> 3) + F(0.5), F(bit & 7) + F(0.5)
            x, y, z = rotate_to_camera(view, x * voxel, y * voxel, z * voxel)
            offsets[word, 0, bit], offsets[word, 1, bit], offsets[word, 2, bit] = x, y, z
    return Scratch(offsets, np.empty(64, np.uint32), np.empty(64, F), np.empty(64, F), flags, flags.view(np.uint64))


@inlined
def carve(
    held: Evidence, row: int, view: Any, nearest: Array, corner: Any, bounds: Any, scratch: Scratch, bits: Array
) -> bool:
    """Count a view in one block, whose pixels' depths lie within `bounds`. Returns whether any voxel is newly free.

    Views within one second say the same, so a voxel counts once in each. Sets `bits` for those that counted now.
    """
    corner, offsets = rotate_to_camera(view, *corner), scratch.offsets
    middle = corner[2] + F(0.5) * (offsets[0, 2, 0] + offsets[SIDE - 1, 2, 63])
    margin = F(MARGIN * view["voxel"]) + MARGIN_SIGMAS * np.sqrt(variance_at(view, middle))
    counted, now = held.counted[row], np.floor(view["stamp"])
    elapsed = now - held.free_stamps[row]
    kept = ~np.uint64(0) if elapsed == 0 and counted["submap"] == view["submap"] else np.uint64(0)
    seen = added = np.uint64(0)
    for word in range(SIDE):
        wanted = ~(counted["bits"][word] & kept)
        if wanted and bounds[0] <= margin:
            _project(view, corner, margin, bounds[1], offsets[word], scratch)
            wanted &= pack_bits(scratch.words, 0)
            if wanted:
                _compare(nearest, scratch)
                wanted &= pack_bits(scratch.words, 0)
        bits[word], seen, added = wanted, seen | wanted, added | wanted & ~held.free[row, word]
    if seen:
        held.free_stamps[row], counted["submap"] = now, view["submap"]
        if elapsed > 0:
            _grow_older(held.free_views[row], held.free_ages[row], np.uint8(min(elapsed, OLDEST_S)))
        for word in range(SIDE):
            counted["bits"][word] = counted["bits"][word] & kept | bits[word]
            held.free[row, word] |= bits[word]
        _count(bits, held.free_views[row].view(np.uint64), held.free_ages[row].view(np.uint64))
    return added != 0  # type: ignore[no-any-return]


@inlined
def _project(view: Any, corner: Any, margin: Any, farthest: Any, offsets: Array, scratch: Scratch) -> None:
    """For 64 voxels: the flat texel index, the depth that a ray must pass, and whether one may."""
    fx, fy = view["fx"] / F(TEXEL), view["fy"] / F(TEXEL)
    cx, cy = (view["cx"] + F(0.5)) / F(TEXEL), (view["cy"] + F(0.5)) / F(TEXEL)
    width, height = view["width"] / F(TEXEL), view["height"] / F(TEXEL)
    (x, y, z), columns, far = corner, np.ceil(width), min(view["max_range"], farthest - margin)
    for bit in range(len(scratch.texels)):
        depth = z + offsets[2, bit]
        inverse = F(1) / depth
        u, v = fx * (x + offsets[0, bit]) * inverse + cx, fy * (y + offsets[1, bit]) * inverse + cy
        inside = (depth > NEAR_M) & (depth <= far) & (u >= F(0)) & (u < width) & (v >= F(0)) & (v < height)
        scratch.texels[bit] = np.int32(np.floor(v) * columns + np.floor(u) if inside else F(0))
        scratch.depths[bit], scratch.flags[bit] = depth + margin, inside


@inlined
def _compare(nearest: Array, scratch: Scratch) -> None:
    """In two loops, since the second vectorises and the first can't."""
    for bit in range(64):
        scratch.readings[bit] = nearest[scratch.texels[bit]]
    for bit in range(len(scratch.flags)):
        scratch.flags[bit] = scratch.readings[bit] > scratch.depths[bit]


@compiled_in_place
def _grow_older(views: Array, ages: Array, seconds: Any) -> None:
    for place in range(len(ages)):
        ages[place] = min(np.int16(ages[place] + seconds), np.int16(OLDEST_S)) * (views[place] != 0)


@inlined
def _count(bits: Array, views: Array, ages: Array) -> None:
    """Eight voxels at once, a byte each."""
    for word in range(SIDE):
        for byte in range(SIDE if bits[word] else 0):
            ones, at = _SPREAD[bits[word] >> np.uint64(8 * byte) & np.uint64(255)], SIDE * word + byte
            views[at] += ones & ~(views[at] // np.uint64(MOST_VIEWS))
            ages[at] &= ~(ones * np.uint64(255))


def evidence_of(blocks: BlockMap, rows: Array) -> FreeEvidence:
    """A copy, of those blocks that have any."""
    rows = rows[blocks["free"][rows].any(axis=1)]
    views, ages = pager.take(blocks["free_views"], rows), pager.take(blocks["free_ages"], rows)
    return FreeEvidence(blocks.index.blocks[rows], views, blocks["free_stamps"][rows], ages)


def restore(blocks: BlockMap, evidence: FreeEvidence) -> None:
    """`reconcile` must follow."""
    rows = blocks.add(evidence.blocks)
    blocks["free_views"][rows], blocks["free_ages"][rows] = evidence.views, evidence.ages
    blocks["free_stamps"][rows] = evidence.stamps


def reconcile(blocks: BlockMap, rows: Array) -> None:
    """Follow a change of the free bits. A voxel that became free without a view counts as seen once, long ago."""
    _reconcile(blocks.select(Evidence), rows)
    blocks.touch(rows, "changed", "unsaved")


@compiled_in_place
def _reconcile(held: Evidence, rows: Array) -> None:
    for row in rows:
        views, ages = held.free_views[row], held.free_ages[row]
        held.counted[row]["submap"] = -1
        for place in range(SIDE**3):
            free = held.free[row, place >> 6] >> np.uint64(place & 63) & np.uint64(1)
            if free != (views[place] != 0):
                views[place], ages[place] = free, OLDEST_S * (free != 0)
