"""Chooses the pixels to fuse: a sparse lattice for the shape of things, and the first of each voxel for thin ones."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import claim, lowest_bit, pack_bits, prefetch_all
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.updates import SUBVOXEL_BITS
from freeocc_ros.gaussians.depth_view import TILE, DepthView, F, corner_of, summarise_band, variance_at
from freeocc_ros.map.splats import SUBVOXELS

SAMPLES_PER_VOXEL = 1.4
"""The lattice is as sparse as it can be with this many samples along a voxel's edge. Its step is 2, 4 or 8."""

EDGE_STEP = F(0.015)
"""Neighbouring depths that differ by more than this share are on different surfaces."""

FINE_RANGE_M = 1.3
FINEST_CELL_M = 0.02
"""Views closer than FINE_RANGE_M get cells of half a voxel, unless these would be smaller than this."""

SAMPLE = np.dtype(
    [
        ("area", "f4"),  # in voxel faces
        ("variance", "f4"),
        ("position", "u2", 3),  # as a splat's
        ("cell", "u2"),  # its voxel's place in the block, times 8, plus its octant
        ("colour", "u1", 3),
    ],
    align=True,
)

_NO_VOXEL = -1
_REMEMBERED = 2048
_SPARE_PIXELS = 12.0
_SPARE_PIXEL_M = 0.004
"""Where a voxel spans more pixels than this, and each is smaller than that, every second row is enough to find it."""


class _Rows(NamedTuple):
    """One thread's scratch, as wide as the image."""

    across: Array  # each column's slope
    starts: Array  # each column's `_lattice_start`
    depths: Array
    tags: Array  # with one more at each end
    above: Array  # those of the row before
    marks: Array  # uint8
    words: Array  # the same bytes
    columns: Array  # that were chosen
    known: Array  # a cache of the tags that have a sample


@compiled
def sample(counter: Array, seen: DepthView, box: Array, samples: Array, homes: Array, counts: Array) -> None:
    """Fill each band's row of `samples`, and of `homes` with their blocks, numbered within a (2, 3) box of blocks.

    Every region of one voxel has a first pixel, unlike those to its left and above, so no thin thing is missed.
    """
    view, width = seen.camera, seen.depth.shape[1]
    across, starts, depths = np.empty(width, F), np.empty(width, F), np.empty(width, F)
    tags, above, known = np.empty(width + 2, np.int32), np.empty(width + 2, np.int32), np.empty(_REMEMBERED, np.int32)
    marks, columns = np.zeros(-(-width // 64) * 64, np.uint8), np.empty(width + 1, np.uint32)
    for u in range(width):
        across[u], starts[u] = (u - view["cx"]) / view["fx"], _lattice_start(u + 5 * view["phase"], _reach(view))
    rows = _Rows(across, starts, depths, tags, above, marks, marks.view(np.uint64), columns, known)
    band = claim(counter, 1)
    while band < len(counts):
        summarise_band(seen.clearing, band, seen.nearest, seen.tiles)
        counts[band], band = _sample_band(seen, band, box, rows, samples[band], homes[band]), claim(counter, 1)


@compiled_in_place
def _sample_band(seen: DepthView, band: int, box: Array, rows: _Rows, samples: Array, homes: Array) -> int:
    view, (height, width), reach, farthest, count = seen.camera, seen.depth.shape, _reach(seen.camera), F(0), 0
    across, starts, depths, tags, above, marks, words, columns, known = rows
    for tile in range(seen.tiles.shape[1]):
        farthest = max(farthest, min(seen.tiles[band, tile, 1], view["max_range"]))
    step = 2 if farthest < min(reach / _SPARE_PIXELS, _SPARE_PIXEL_M * view["fy"]) else 1
    for each in (tags, above, known):
        _forget(each)
    for v in range(band * TILE + view["phase"] % step, min((band + 1) * TILE, height), step):
        tags, above = above, tags
        rays, start = _rays(view, box, v), _lattice_start(v + 3 * view["phase"], reach)
        prefetch_all(seen.colour[v, : width // 2])
        _drop_lone_pixels(seen.depth, v, view["max_range"], depths)
        prefetch_all(seen.colour[v, width // 2 :])
        _tag_row(rays, depths, across, tags[1:-1])
        _mark(tags, above, depths, starts, start, marks)
        chosen = columns[: _choose(words, tags, depths, starts, start, known, columns)]
        _describe(seen, v, chosen, rays, across, starts, start, box, samples[count:], homes[count:])
        count += len(chosen)
    return count


@inlined
def _forget(tags: Array) -> None:
    for i in range(len(tags)):
        tags[i] = _NO_VOXEL


@inlined
def _reach(view: Any) -> Any:
    """The pixels that a voxel spans at one metre."""
    return view["voxel"] * min(view["fx"], view["fy"])


@inlined
def _lattice_start(index: int, reach: float) -> Any:
    """The depth beyond which a row or a column is on the lattice."""
    step = index & -index if index & 7 else 8
    return F(np.inf if step == 1 else 0.0 if step == 8 else reach / (2 * step * SAMPLES_PER_VOXEL))


@inlined
def _rays(view: Any, box: Array, v: int) -> tuple[Any, Any, Any]:
    """In voxels from the box's corner: the camera, the ray through a row's middle, and its change across the row."""
    r, scale, down = view["rotation"], F(1.0 / view["voxel"]), (F(v) - view["cy"]) / view["fy"]
    x, y, z = corner_of(view, box[0, 0], box[0, 1], box[0, 2])
    middle = (r[0, 1] * down + r[0, 2]) * scale, (r[1, 1] * down + r[1, 2]) * scale, (r[2, 1] * down + r[2, 2]) * scale
    return (-x * scale, -y * scale, -z * scale), middle, (r[0, 0] * scale, r[1, 0] * scale, r[2, 0] * scale)


@inlined
def _point(rays: Any, right: Any, z: Any) -> tuple[Any, Any, Any]:
    camera, middle, side = rays
    return (
        camera[0] + (middle[0] + side[0] * right) * z,
        camera[1] + (middle[1] + side[1] * right) * z,
        camera[2] + (middle[2] + side[2] * right) * z,
    )


@compiled_in_place
def _drop_lone_pixels(depth: Array, v: int, max_range: Any, kept: Array) -> None:
    rows, last = (depth[max(v - 1, 0)], depth[v], depth[min(v + 1, len(depth) - 1)]), len(kept) - 1
    for u in range(last - 1):
        kept[u + 1] = _supported(rows, u, u + 1, u + 2, max_range)
    kept[0] = _supported(rows, 0, 0, min(1, last), max_range)
    kept[last] = _supported(rows, max(last - 1, 0), last, last, max_range)


@inlined
def _supported(rows: Any, left: int, u: int, right: int, max_range: Any) -> Any:
    """A depth, or 0 unless two neighbours lie on its surface. Stereo leaves lone pixels hanging in the air at edges."""
    over, row, under = rows
    z, alike = row[u], F(0)
    for other in (over[left], over[u], over[right], row[left], row[right], under[left], under[u], under[right]):
        alike += F(1) if abs(other - z) < z * EDGE_STEP else F(0)
    return z if (alike > F(1)) & (z <= max_range) else F(0)


@compiled_in_place
def _tag_row(rays: Any, depths: Array, across: Array, tags: Array) -> None:
    """A tag tells a voxel from all others nearby."""
    for u in range(len(depths)):
        x, y, z = _point(rays, across[u], depths[u])
        tag = np.int32((np.int32(x) + (np.int32(y) << 10) + (np.int32(z) << 20)) & 0x7FFFFFFF)
        tags[u] = tag if depths[u] > F(0) else np.int32(_NO_VOXEL)


@compiled_in_place
def _mark(tags: Array, above: Array, depths: Array, starts: Array, start: Any, marks: Array) -> None:
    for u in range(len(depths)):
        tag, z = tags[u + 1], depths[u]
        first = (tag != _NO_VOXEL) & (tag != tags[u]) & (tag != above[u + 1]) & (tag != above[u + 2])
        marks[u] = first | ((z > starts[u]) & (z > start))


@compiled_in_place
def _choose(words: Array, tags: Array, depths: Array, starts: Array, start: Any, known: Array, columns: Array) -> int:
    """The marked pixels, but for those off the lattice whose voxel already has a sample."""
    count = np.uint64(0)
    for word in range(0, len(words), 8):
        bits = pack_bits(words, word)
        while bits:
            u = np.uint32(8 * word + lowest_bit(bits))
            bits &= bits - np.uint64(1)
            tag = tags[u + 1]
            slot = ((tag * 0x9E3779B1) >> 21) & (_REMEMBERED - 1)
            columns[count] = u
            count += np.uint64((known[slot] != tag) | ((depths[u] > starts[u]) & (depths[u] > start)))
            known[slot] = tag
    return np.int64(count)  # type: ignore[return-value]


@compiled_in_place
def _describe(
    seen: DepthView,
    v: int,
    columns: Array,
    rays: Any,
    across: Array,
    starts: Array,
    start: Any,
    box: Array,
    samples: Array,
    homes: Array,
) -> None:
    view, depths, colours = seen.camera, seen.depth[v], seen.colour[v]
    reach, rows, layers = _reach(view), box[1, 1] - box[0, 1], box[1, 2] - box[0, 2]
    step_2, step_4 = _lattice_start(2, reach), _lattice_start(4, reach)
    pixel = F(1.0 / (view["fx"] * view["fy"] * view["voxel"] ** 2))  # its area at one metre
    fine_range = F(FINE_RANGE_M if view["voxel"] >= 2 * FINEST_CELL_M else 0.0)
    for i in range(len(columns)):
        u, one = columns[i], samples[i]
        depth, point = depths[u], _point(rays, across[u], depths[u])
        x, y, z = (
            np.int64(point[0] * F(SUBVOXELS)),
            np.int64(point[1] * F(SUBVOXELS)),
            np.int64(point[2] * F(SUBVOXELS)),
        )
        doublings = ((depth > starts[u]) & (depth > start)) * (1 + (depth <= step_2) + (depth <= step_4))
        one["area"] = pixel * depth * depth * F(1 << 2 * doublings)
        one["variance"] = seen.variance[v, u] if seen.variance.size else variance_at(view, depth)
        one["position"][0], one["position"][1], one["position"][2] = x, y, z
        one["cell"] = _cell(x >> SUBVOXEL_BITS - 1, y >> SUBVOXEL_BITS - 1, z >> SUBVOXEL_BITS - 1, depth < fine_range)
        one["colour"][0], one["colour"][1], one["colour"][2] = colours[u, 0], colours[u, 1], colours[u, 2]
        homes[i] = ((x >> 16) * rows + (y >> 16)) * layers + (z >> 16)


@inlined
def _cell(x: Any, y: Any, z: Any, fine: bool) -> Any:
    """Of a position in half voxels."""
    return (x & 14) << 8 | (y & 14) << 5 | (z & 14) << 2 | ((x & 1) << 2 | (y & 1) << 1 | z & 1) * fine
