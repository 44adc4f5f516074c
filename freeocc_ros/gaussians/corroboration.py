"""A well-mapped surface is not cleared on the word of one viewpoint, since a stereo matcher repeats its mistakes.

A repeating pattern can be read too far away for as long as the camera stays where it is. While the colour image still
shows such a surface, its Gaussians are held in doubt, and so unknown, until a view from elsewhere also sees through.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.depth_view import DepthView, rotate_to_camera, to_pixel
from freeocc_ros.gaussians.evidence import CEILING, FLOOR, MISS, opacity
from freeocc_ros.gaussians.table import Table
from freeocc_ros.gaussians.withdrawal import RAY, SEEN_ONCE, free_along
from freeocc_ros.map.index import ONE, SIDE, bucket_of, find_block, key_of
from freeocc_ros.map.layers import BlockMap

BASELINE_M = 0.15
"""Two views this far apart are two viewpoints."""

_COLOUR_TOLERANCE = 16
_BROAD = 24  # voxels of one block. Fewer are an edge that a pose error has shifted.
_FIRST_MISS = np.dtype(
    [("voxel", "i8"), ("last_hit", "f8"), ("used", "i8"), ("position", "f4", 3), ("misses", "i4")], align=True
)
_REMEMBERED, _WAYS = 2**15, 8  # voxels, in a set-associative cache


class Corroboration:
    """Remembers from where each confirmed Gaussian was first seen through."""

    def __init__(self) -> None:
        self._first_misses = np.zeros(_REMEMBERED, _FIRST_MISS)

    def review(self, blocks: BlockMap, seen: DepthView, passed: BlockMask) -> Iterator[BlockMask]:
        """Take back the misses that a view has just cast in the `passed` voxels, where it may not clear them.

        Yields the space that it has freed behind them.
        """
        if not len(passed.blocks):
            return
        rays, table = np.empty(SIDE**3 * len(passed.blocks), RAY), blocks.select(Table)
        count = _review(table, seen, passed.blocks, passed.bits, self._first_misses, blocks.revision, rays)
        yield from free_along(blocks, seen.camera, rays[:count], SEEN_ONCE)


@compiled_in_place
def _review(
    held: Table, seen: DepthView, blocks: Array, passed: Array, firsts: Array, revision: int, rays: Array
) -> int:
    """Returns the number of rays, which is 0 unless a broad surface was spared."""
    view, count, broad = seen.camera, 0, False
    for b in range(len(blocks)):
        row, before = find_block(held.table, blocks[b, 0], blocks[b, 1], blocks[b, 2]), count
        for word in range(SIDE):
            bits = passed[b, word]
            while bits:
                bit, bits = lowest_bit(bits), bits & (bits - ONE)
                x, y, z = blocks[b, 0] * SIDE + word, blocks[b, 1] * SIDE + (bit >> 3), blocks[b, 2] * SIDE + (bit & 7)
                key, number = key_of(x, y, z), np.int64(held.heads[row, 64 * word + bit])
                first = firsts[_slot(firsts, key)]
                while number:
                    at = held.headers[row]["start"] + number - 1
                    one, ray = held.gaussians[at], rays[count]
                    _aim(ray, one["mean"], seen)
                    if _from_one_viewpoint(one, first, key, view) and _shown(one, ray, seen):
                        _spare(one, first)
                        held.splats[at]["opacity"], held.changed[row], count = opacity(one), revision, count + 1
                        break  # one keeps the voxel from being free
                    number = np.int64(one["next"])
        broad |= count - before >= _BROAD
    return count * broad


@inlined
def _slot(firsts: Array, key: int) -> int:
    """The voxel's own, or else the least recently used of its set."""
    oldest = start = bucket_of(key, len(firsts)) & -_WAYS
    for slot in range(start, start + _WAYS):
        if firsts[slot]["voxel"] == key:
            return slot
        if firsts[slot]["used"] < firsts[oldest]["used"]:
            oldest = slot
    return oldest


@inlined
def _aim(ray: Any, point: Array, seen: DepthView) -> None:
    """From a point on to what the view reads behind it."""
    view, position, (height, width) = seen.camera, seen.camera["position"], seen.passing.shape
    x, y, z = rotate_to_camera(view, point[0] - position[0], point[1] - position[1], point[2] - position[2])
    u, v = to_pixel(view, x, y, z)
    ray["u"], ray["v"], ray["near"] = min(max(u, 0), width - 1), min(max(v, 0), height - 1), z
    ray["far"] = min(seen.passing[int(ray["v"]), int(ray["u"])], view["max_range"])


@inlined
def _from_one_viewpoint(one: Any, first: Any, key: int, view: Any) -> bool:
    """Whether a Gaussian was confirmed, and all that have seen through it since lie within the baseline."""
    position = view["position"]
    if first["voxel"] != key or first["last_hit"] != one["last_seen"]:
        if one["log_odds"] != CEILING - MISS or one["last_seen"] == view["stamp"]:
            return False
        first["voxel"], first["last_hit"], first["misses"] = key, one["last_seen"], 0
        for axis in range(3):
            first["position"][axis] = position[axis]
    first["used"] = view["phase"]
    x, y, z = first["position"][0] - position[0], first["position"][1] - position[1], first["position"][2] - position[2]
    return bool(x * x + y * y + z * z <= BASELINE_M**2)


@inlined
def _shown(one: Any, ray: Any, seen: DepthView) -> bool:
    """Whether the Gaussian's colour lies within the range of the pixels that its voxel covers, if there are any."""
    (height, width), pitch = seen.colour.shape[:2], 0.25 * seen.camera["voxel"] * seen.camera["fx"] / ray["near"]
    for channel in range(3 if height else 0):
        low, high = 255, 0
        for i in range(-2, 3):
            for j in range(-2, 3):
                v, u = int(ray["v"] + i * pitch), int(ray["u"] + j * pitch)
                value = np.int64(seen.colour[min(max(v, 0), height - 1), min(max(u, 0), width - 1), channel])
                low, high = min(low, int(value)), max(high, int(value))
        if not low - _COLOUR_TOLERANCE <= one["colour"][channel] <= high + _COLOUR_TOLERANCE:
            return False
    return True


@inlined
def _spare(one: Any, first: Any) -> None:
    """It goes into doubt when it would have been pruned."""
    first["misses"], one["log_odds"] = first["misses"] + 1, max(one["log_odds"], FLOOR + MISS)
    if first["misses"] * MISS > CEILING - FLOOR:
        one["support"] = min(one["support"], 0.0)
