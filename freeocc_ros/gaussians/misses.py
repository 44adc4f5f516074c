"""The miss update: what a view says against the Gaussians that it looks at and does not hit."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit, prefetch, prefetch_byte
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.gaussians.depth_view import NEAR_M, F, corner_of, rotate_to_camera, to_pixel, variance_at
from freeocc_ros.gaussians.evidence import FLOOR, MISS, miss_weight, opacity, vote_against
from freeocc_ros.gaussians.table import Table, prune
from freeocc_ros.map.index import ONE, SIDE, bit_of, find_block, is_set
from freeocc_ros.map.splats import NEIGHBOURS, SUBVOXELS, own_rows, place_of_splat

HIDDEN_BEHIND = 0.1
"""In voxels: a Gaussian farther than this behind the measured surface is out of sight."""

MISS_MARGIN = 0.5
"""In voxels: how far the depth all around a Gaussian must lie behind it, on top of the margin for noise."""
MISS_SIGMAS = F(2.5)
DOUBTFUL_SIGMAS = F(1.0)
"""A Gaussian in doubt is likely noise, and keeps a robot off its voxel until it goes."""
_WINDOW = 2
_MOST_HOLES = 0.3
"""Edges in the background lose some pixels, and must not shelter what is gone from in front of them."""

RESOLVED_PIXELS = 5.0
MUCH_FARTHER = F(1.4)
"""A sensor loses things narrower than RESOLVED_PIXELS, so it may not clear those that it found from much closer."""
_AT_ANY_DEPTH = 1000.0  # a rim stays open to misses once its thing is gone


IN_VIEW = np.dtype([("index", "u2"), ("u", "u2"), ("v", "u2"), ("z", "f4")], align=True)


@compiled_in_place
def miss(
    held: Table, row: int, view: Any, depth: Array, hit: Array, scratch: Array, passed: Array, thin: Array
) -> bool:
    """Cast the view's votes in one block. Returns whether any splat changed.

    Sets a bit of `passed` where it sees through a Gaussian, or of `thin` where that may be too thin to be seen.
    """
    header, blocks, changed, weight = held.headers[row], held.blocks, False, miss_weight(view)
    gaussians, splats = own_rows(held.gaussians, header), own_rows(held.splats, header)
    corner, margin = corner_of(view, blocks[row, 0], blocks[row, 1], blocks[row, 2]), F(MISS_MARGIN * view["voxel"])
    count = _list_in_view(splats, hit, view, corner, depth, scratch)
    for i in range(count):
        prefetch(gaussians, scratch[i]["index"])
    for i in range(count):
        index, u, v, z = scratch[i]["index"], scratch[i]["u"], scratch[i]["v"], scratch[i]["z"]
        splat, one, reading, variance = splats[index], gaussians[index], depth[v, u], variance_at(view, z)
        behind = z + margin + (MISS_SIGMAS if one["support"] > 0.0 else DOUBTFUL_SIGMAS) * np.sqrt(variance)
        if (reading == 0) | (reading > behind) and _all_behind(depth, v, u, behind):
            place = place_of_splat(splat)
            if one["support"] > 0.0 and z > MUCH_FARTHER * one["closest"] and _is_thin(view, one, z):
                thin[place >> 6] |= bit_of(place)
                continue
            passed[place >> 6] |= bit_of(place)
            one["log_odds"] -= MISS
        elif reading == 0:
            continue
        vote_against(one, weight / variance)
        changed |= _update_opacity(splat, one)
    return changed


@inlined
def _list_in_view(splats: Array, hit: Array, view: Any, corner: Any, depth: Array, listed: Array) -> int:
    """The splats that were not hit, and lie in the picture and not behind its surface. Each test is a loop without
    branches, so that their reads of the image overlap."""
    unit, hidden, count = F(view["voxel"] / SUBVOXELS), F(HIDDEN_BEHIND * view["voxel"]), np.uint64(0)
    for i in range(len(splats)):
        listed[count]["index"] = i
        count += np.uint64(not hit[i])
    unhit, count = count, np.uint64(0)
    for j in range(unhit):
        index = listed[j]["index"]
        a, b, c = F(splats[index]["position"][0]), F(splats[index]["position"][1]), F(splats[index]["position"][2])
        x, y, z = rotate_to_camera(view, corner[0] + a * unit, corner[1] + b * unit, corner[2] + c * unit)
        u, v = to_pixel(view, x, y, z)
        inside = (u >= F(0)) & (u < view["width"]) & (v >= F(0)) & (v < view["height"])
        one, column, line = listed[count], np.int32(u if inside else F(0)), np.int32(v if inside else F(0))
        one["index"], one["u"], one["v"], one["z"] = index, column, line, z
        prefetch_byte(depth, line * depth.strides[0] + column * depth.itemsize)
        count += np.uint64(inside & (z > NEAR_M) & (z <= view["max_range"]))
    pictured, count = count, np.uint64(0)
    for j in range(pictured):
        reading, z = depth[listed[j]["v"], listed[j]["u"]], listed[j]["z"]
        listed[count] = listed[j]
        count += np.uint64((reading == 0) | (reading > z - hidden))
    return np.int64(count)  # type: ignore[return-value]


@compiled_in_place
def miss_rims(
    held: Table, blocks: Array, thin: Array, index: Array, passed: Array, stamp: float, revision: int
) -> None:
    """A thin Gaussian is missed after all if it is merely the rim of a broad thing which is gone."""
    for b in range(len(blocks)):
        row = find_block(held.table, blocks[b, 0], blocks[b, 1], blocks[b, 2])
        gaussians, splats = own_rows(held.gaussians, held.headers[row]), own_rows(held.splats, held.headers[row])
        changed = False
        for word in range(SIDE):
            bits = thin[b, word]
            while bits:
                bit, bits = lowest_bit(bits), bits & (bits - ONE)
                x, y, z = blocks[b, 0] * SIDE + word, blocks[b, 1] * SIDE + (bit >> 3), blocks[b, 2] * SIDE + (bit & 7)
                number = held.heads[row, 64 * word + bit] if _borders(index, passed, x, y, z) else np.uint16(0)
                while number:
                    one = gaussians[number - 1]
                    if one["last_seen"] != stamp:
                        one["log_odds"], one["closest"] = one["log_odds"] - MISS, _AT_ANY_DEPTH
                        changed |= _update_opacity(splats[number - 1], one)
                    number = one["next"]
        if changed:
            prune(held, row)
            held.changed[row] = revision


@inlined
def _borders(index: Array, bits: Array, x: int, y: int, z: int) -> bool:
    for n in range(len(NEIGHBOURS)):
        if is_set(index, bits, x + NEIGHBOURS[n, 0], y + NEIGHBOURS[n, 1], z + NEIGHBOURS[n, 2]):
            return True
    return False


@inlined
def _update_opacity(splat: Any, gaussian: Any) -> Any:
    before, splat["opacity"] = splat["opacity"], opacity(gaussian) * (gaussian["log_odds"] >= FLOOR)
    return before != splat["opacity"]


@inlined
def _all_behind(depth: Array, v: int, u: int, behind: float) -> bool:
    """Whether most pixels around one have a reading, and none is nearer than `behind`."""
    top, left = max(v - _WINDOW, 0), max(u - _WINDOW, 0)
    window, holes = depth[top : v + _WINDOW + 1, left : u + _WINDOW + 1], 0
    for row in range(len(window)):
        nearer = 0
        for column in range(window.shape[1]):
            holes, nearer = holes + (window[row, column] == 0), nearer + (window[row, column] <= behind)
            nearer -= window[row, column] == 0
        if nearer or holes > _MOST_HOLES * window.size:
            return False
    return True


@inlined
def _is_thin(view: Any, gaussian: Any, z: float) -> Any:
    """Whether the Gaussian is a rod rather than a sheet, and too narrow to be resolved at this depth."""
    c = gaussian["covariance"]
    # The sum of the principal 2x2 minors over the trace is close to the middle eigenvalue.
    minors = c[0] * c[3] + c[0] * c[5] + c[3] * c[5] - c[1] * c[1] - c[2] * c[2] - c[4] * c[4]
    middle = min(2.0, 1.0 + 4.0 * minors / (c[0] + c[3] + c[5]) ** 2) * minors / (c[0] + c[3] + c[5])
    return 12.0 * middle < (RESOLVED_PIXELS * z / view["fx"]) ** 2
