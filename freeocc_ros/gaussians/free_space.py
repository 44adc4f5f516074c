"""Free space as evidence with an age. Rays carve it, by projecting each voxel's centre into the depth image."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import SIDE
from freeocc_ros.core.intrinsics import pack_bits
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.paging import pager
from freeocc_ros.gaussians.depth_view import NEAR_M, TEXEL, F, rotate_to_camera, variance_at
from freeocc_ros.gaussians.state import FreeEvidence
from freeocc_ros.map.layers import BlockMap, Layer

MARGIN = 0.5
"""In voxels: how far a ray must go past a voxel's centre to free it, on top of the margin for noise."""
MARGIN_SIGMAS = F(0.3)
"""Few, because the test already takes the nearest of 16 noisy pixels."""

MOST_VIEWS = 8
OLDEST_S = 255

LAYERS = (
    Layer("free_views", np.uint8, (SIDE**3,)),
    Layer("free_stamps", np.float64),
    Layer("free_ages", np.uint8, (SIDE**3,)),
)
"""As in FreeEvidence. The layer `free` has a bit set wherever `free_views` is not 0."""


class Evidence(NamedTuple):
    free: Array
    free_views: Array
    free_stamps: Array
    free_ages: Array


class Scratch(NamedTuple):
    offsets: Array  # (3, 512) from a block's corner to its voxels' centres, in the camera's axes
    texels: Array
    depths: Array
    passed: Array  # (512,) uint8
    words: Array  # the same bytes


@compiled
def new_scratch(view: Any) -> Scratch:
    offsets, voxel, passed = np.empty((3, SIDE**3), F), F(view["voxel"]), np.empty(SIDE**3, np.uint8)
    for place in range(SIDE**3):
        x, y, z = F(place >> 6) + F(0.5), F(place >> 3 & 7) + F(0.5), F(place & 7) + F(0.5)
        offsets[0, place], offsets[1, place], offsets[2, place] = rotate_to_camera(
            view, x * voxel, y * voxel, z * voxel
        )
    return Scratch(offsets, np.empty(SIDE**3, np.uint32), np.empty(SIDE**3, F), passed, passed.view(np.uint64))


@compiled_in_place
def carve(
    held: Evidence, row: int, view: Any, nearest: Array, corner: Any, clearance: Any, scratch: Scratch, bits: Array
) -> bool:
    """Count a view in one block, and set `bits` for the voxels that it saw free. Returns whether any is newly so."""
    corner = rotate_to_camera(view, *corner)
    middle = corner[2] + F(0.5) * (scratch.offsets[2, 0] + scratch.offsets[2, SIDE**3 - 1])
    margin = F(MARGIN * view["voxel"]) + MARGIN_SIGMAS * np.sqrt(variance_at(view, middle))
    if clearance > margin:
        scratch.passed[:] = 1
    else:
        _project(view, corner, margin, scratch.offsets, scratch.texels, scratch.depths)
        _compare(nearest, scratch.texels, scratch.depths, scratch.passed)
    seen = added = np.uint64(0)
    for word in range(SIDE):
        bits[word] = pack_bits(scratch.words, SIDE * word)
        seen, added = seen | bits[word], added | bits[word] & ~held.free[row, word]
        held.free[row, word] |= bits[word]
    if seen:
        now = np.floor(view["stamp"])
        elapsed, held.free_stamps[row] = min(max(now - held.free_stamps[row], 0.0), OLDEST_S), now
        _count(scratch.passed, np.uint8(elapsed), held.free_views[row], held.free_ages[row])
    return added != 0  # type: ignore[no-any-return]


@compiled_in_place
def _project(view: Any, corner: Any, margin: Any, offsets: Array, texels: Array, depths: Array) -> None:
    """Each voxel's flat texel index, and the depth that a ray must pass: infinite if it is out of view."""
    fx, fy = view["fx"] / F(TEXEL), view["fy"] / F(TEXEL)
    cx, cy = (view["cx"] + F(0.5)) / F(TEXEL), (view["cy"] + F(0.5)) / F(TEXEL)
    width, height, far = view["width"] / F(TEXEL), view["height"] / F(TEXEL), view["max_range"]
    (x, y, z), columns, xs, ys, zs = corner, np.ceil(width), offsets[0], offsets[1], offsets[2]
    for place in range(len(texels)):
        depth = z + zs[place]
        inverse = F(1) / depth
        u, v = fx * (x + xs[place]) * inverse + cx, fy * (y + ys[place]) * inverse + cy
        inside = (depth > NEAR_M) & (depth <= far) & (u >= F(0)) & (u < width) & (v >= F(0)) & (v < height)
        texels[place] = np.int32(np.floor(v) * columns + np.floor(u) if inside else F(0))
        depths[place] = depth + margin if inside else F(np.inf)


@inlined
def _compare(nearest: Array, texels: Array, depths: Array, passed: Array) -> None:
    for place in range(len(passed)):
        passed[place] = nearest[texels[place]] > depths[place]


@compiled_in_place
def _count(passed: Array, elapsed: Any, views: Array, ages: Array) -> None:
    for place in range(len(passed)):
        older = np.uint8(min(ages[place], np.uint8(OLDEST_S - elapsed)) + elapsed)
        ages[place] = older if (passed[place] == 0) & (views[place] != 0) else np.uint8(0)
        views[place] = min(np.uint8(views[place] + passed[place]), np.uint8(MOST_VIEWS))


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
        for place in range(SIDE**3):
            free = held.free[row, place >> 6] >> np.uint64(place & 63) & np.uint64(1)
            if free != (views[place] != 0):
                views[place], ages[place] = free, OLDEST_S * (free != 0)
