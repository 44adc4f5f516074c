"""Free space is withdrawn behind a surface that has appeared in it, and over floor that has stopped giving depth."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import lowest_bit
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.depth_view import DepthView, variance_at
from freeocc_ros.gaussians.evidence import CEILING
from freeocc_ros.map.index import ONE, SIDE, find_block, place_of
from freeocc_ros.map.layers import BlockMap

_ALL = ~np.uint64(0)
_FOCAL_PX = 50.0  # one ray is followed every 8 cm at 4 m

_SMOOTH = 0.04  # of the depth, from pixel to pixel
_CLEAR_SIGMAS, _CLEAR_VOXELS = 3.0, 2.0
"""A surface is new if its ray has met no Gaussian within this of it. Else it is an old one's noise."""
_SMALLEST_M2, _FEWEST_RAYS = 0.015, 6
_DEPTH_PER_WIDTH = 2.0
_REACH_M = (0.4, 2.5)
"""A thing is at most twice as deep as it is wide, within these limits. One that leaves the image may be any width."""

_HOLE = np.ones((3, 3), np.uint8)
_OWN_BODY_M = 0.5
"""A pixel that has never read more than this may look at the robot, which can be too near to give depth."""
_EXPOSURE, _COLOUR_NOISE = 2.0, 15.0
"""Real floors often give no depth, so the colour must have changed too, by more than this factor and these levels."""
_LOWEST_CAMERA_M = 0.1
_UNCARVED_M = 0.12  # above the floor
_GAP_M = 0.4  # between the places where two rays meet the floor

RAY = np.dtype([("u", "f8"), ("v", "f8"), ("near", "f8"), ("far", "f8")])
"""A pixel's ray between two depths."""

SHADOW, COLUMNS, SEEN_ONCE = range(3)
"""What goes with a ray: all up to the next surface, all up to the camera's height, or what only one view has freed."""


class _Space(NamedTuple):
    table: Array
    free: Array
    free_views: Array
    heads: Array
    headers: Array
    gaussians: Array


class Withdrawal:
    """Follows one sensor. Its view must be fused afterwards, which frees again what it does see."""

    def __init__(self) -> None:
        self._has_read = np.zeros((0, 0), bool)

    def of(self, blocks: BlockMap, seen: DepthView) -> Iterator[BlockMask]:
        """The voxels that a view casts doubt on."""
        step = max(1, round(float(seen.camera["fx"]) / _FOCAL_PX))
        yield from free_along(blocks, seen.camera, _shadows(blocks.select(_Space), seen, step), SHADOW)
        if seen.colour.size and not seen.variance.size:  # estimated depth has holes wherever it is unsure
            yield from free_along(blocks, seen.camera, self._to_lost_floor(blocks.select(_Space), seen, step), COLUMNS)

    def _to_lost_floor(self, space: _Space, seen: DepthView, step: int) -> Array:
        depth = np.ascontiguousarray(seen.passing[::step, ::step])  # which is 0 in holes, but not where it is masked
        self._has_read = (depth > _OWN_BODY_M) | (self._has_read if self._has_read.shape == depth.shape else False)
        holes = cv2.morphologyEx(((depth == 0) & self._has_read).view(np.uint8), cv2.MORPH_OPEN, _HOLE)
        rays, lost = np.empty(holes.shape, RAY), np.zeros_like(holes)
        _mark_lost_floor(space, seen.camera, seen.colour, depth, step, holes, lost, rays)
        broad = cv2.dilate(cv2.erode(lost, _HOLE, borderValue=(0,)), _HOLE, iterations=3)
        return np.asarray(rays[(lost > 0) & (broad > 0)])


def free_along(blocks: BlockMap, view: Any, rays: Array, extent: int) -> Iterator[BlockMask]:
    """The free voxels on and around some rays, unless there are none."""
    if len(rays):
        covered = np.zeros((blocks.index.size, SIDE), np.uint64)  # only the pages that are used cost anything
        if len(rows := _cover(blocks.select(_Space), view, rays, extent, covered)):
            yield BlockMask(blocks.index.blocks[rows], covered[rows])


def _shadows(space: _Space, seen: DepthView, step: int) -> Array:
    depth = seen.depth[::step, ::step]
    new = np.zeros(depth.shape, np.uint8)
    if _mark_new(space, seen.camera, seen.depth, step, new) < _FEWEST_RAYS:
        return np.zeros(0, RAY)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(new)
    rows, columns = np.nonzero(new)
    own, z = np.asarray(stats)[np.asarray(labels, int)[rows, columns]], depth[rows, columns]
    left, width, count = own[:, cv2.CC_STAT_LEFT], own[:, cv2.CC_STAT_WIDTH], own[:, cv2.CC_STAT_AREA]
    spacing = z * step / seen.camera["fx"]
    cut_off = (left <= 1) | (left + width >= depth.shape[1] - 1)
    reach = np.clip(np.where(cut_off, np.inf, _DEPTH_PER_WIDTH * width * spacing), *_REACH_M)
    rays = np.column_stack([columns * step, rows * step, z, z + reach]).view(RAY).ravel()
    return np.asarray(rays[(count >= _FEWEST_RAYS) & (count * spacing**2 >= _SMALLEST_M2)])


@inlined
def _direction(view: Any, u: Any, v: Any) -> tuple[float, float, float]:
    """A pixel's ray along the map's axes, for each metre of depth."""
    x, y, r = (u - view["cx"]) / view["fx"], (v - view["cy"]) / view["fy"], view["rotation"]
    return r[0, 0] * x + r[0, 1] * y + r[0, 2], r[1, 0] * x + r[1, 1] * y + r[1, 2], r[2, 0] * x + r[2, 1] * y + r[2, 2]


@inlined
def _cell_at(view: Any, ray: Any, z: float) -> tuple[int, int, int]:
    position, scale = view["position"], 1.0 / view["voxel"]
    return (
        int(np.floor((position[0] + z * ray[0]) * scale)),
        int(np.floor((position[1] + z * ray[1]) * scale)),
        int(np.floor((position[2] + z * ray[2]) * scale)),
    )


@inlined
def _probe(space: _Space, cell: Any) -> tuple[Any, Any]:
    """How many views saw a voxel free, and the pool row of its first Gaussian, or -1."""
    row, place = find_block(space.table, cell[0] >> 3, cell[1] >> 3, cell[2] >> 3), place_of(*cell)
    number = np.int64(space.heads[row, place])
    return space.free_views[row, place], space.headers[row]["start"] + number - 1 if number else -1


@compiled_in_place
def _mark_new(space: _Space, view: Any, depth: Array, step: int, new: Array) -> int:
    count = 0
    for v in range(step, depth.shape[0] - 1, step):
        for u in range(step, depth.shape[1] - 1, step):
            z = depth[v, u]
            # Flying pixels hang in free space, but on no smooth surface.
            bend = abs(depth[v, u - 1] + depth[v, u + 1] - 2 * z) + abs(depth[v - 1, u] + depth[v + 1, u] - 2 * z)
            if not 0 < z <= view["max_range"] or bend > _SMOOTH * z:
                continue
            ray = _direction(view, u, v)
            if not _probe(space, _cell_at(view, ray, z))[0]:
                continue
            steps = int(_CLEAR_VOXELS + _CLEAR_SIGMAS * np.sqrt(variance_at(view, z)) / view["voxel"])
            for i in range(-steps, steps + 1):
                if _probe(space, _cell_at(view, ray, z + i * view["voxel"]))[1] >= 0:
                    break
            else:
                new[v // step, u // step], count = 1, count + 1
    return count


@compiled_in_place
def _mark_lost_floor(
    space: _Space, view: Any, colour: Array, depth: Array, step: int, holes: Array, lost: Array, rays: Array
) -> None:
    """Goes up each column of the image, from a reading of the floor into a hole that hides more of it."""
    for column in range(holes.shape[1]):
        level = foot = 0.0  # from the camera down to the last reading, and its depth
        for row in range(holes.shape[0] - 1, -1, -1):
            ray = _direction(view, column * step, row * step)
            if depth[row, column]:
                level, foot = depth[row, column] * ray[2], depth[row, column]
            elif holes[row, column] and level < -_LOWEST_CAMERA_M and ray[2] < 0:
                z, pixel = level / ray[2], colour[row * step, column * step]
                if z < min(foot + _REACH_M[1], view["max_range"]) and _hides_floor(space, view, ray, z, pixel):
                    end, lost[row, column] = rays[row, column], 1
                    end["u"], end["v"], end["near"], end["far"] = column * step, row * step, max(foot, z - _GAP_M), z


@inlined
def _hides_floor(space: _Space, view: Any, ray: Any, z: float, pixel: Array) -> bool:
    """Whether the map has a confirmed surface there in another colour, and only free space on the way to it."""
    x, y, height = _cell_at(view, ray, z)
    changed = False
    for layer in range(height - 1, height + 2):
        at = _probe(space, (x, y, layer))[1]
        if at >= 0 and space.gaussians[at]["log_odds"] == CEILING:
            changed |= _differ(space.gaussians[at]["colour"], pixel)
    near, z = max(z - _REACH_M[1], 0.5 * z), z + _UNCARVED_M / ray[2]
    while changed and z > near:
        free, at = _probe(space, _cell_at(view, ray, z))
        changed, z = free > 0 and at < 0, z - view["voxel"]
    return changed


@inlined
def _differ(mapped: Array, seen: Array) -> bool:
    for channel in range(3):
        if max(mapped[channel], seen[channel]) > _EXPOSURE * min(mapped[channel], seen[channel]) + _COLOUR_NOISE:
            return True
    return False


@compiled
def _cover(space: _Space, view: Any, rays: Array, extent: int, covered: Array) -> Array:
    """Sets the bits of the free voxels that go with the rays. Returns the rows that have any."""
    rows, count, top = np.empty(len(covered) + 1, np.int32), 0, int(view["position"][2] / view["voxel"])
    for i in range(len(rays)):
        ray, z, far = _direction(view, rays[i]["u"], rays[i]["v"]), rays[i]["near"], rays[i]["far"]
        wide = int(0.75 * far / _FOCAL_PX / view["voxel"] + 0.7)  # so that no voxel lies between two rays
        while z <= far:
            x, y, height = _cell_at(view, ray, z)
            at = _probe(space, (x, y, height))[1] if extent == SHADOW else -1
            if at >= 0 and space.gaussians[at]["support"] > 0:
                break
            high = x + wide, y + wide, top if extent == COLUMNS else height + wide
            count = _cover_box(space, (x - wide, y - wide, height - wide), high, covered, rows, count)
            z += max(wide, 0.75) * view["voxel"]
    return rows[: _seen_once(space, covered, rows[:count]) if extent == SEEN_ONCE else count]


@inlined
def _cover_box(space: _Space, low: Any, high: Any, covered: Array, rows: Array, count: int) -> int:
    """From `low` to `high`, inclusive. A block that gets its first bit is added to `rows`."""
    for c in range(low[2] >> 3, (high[2] >> 3) + 1):
        column = _span(low[2], high[2], c, 1) * np.uint64(0x0101010101010101)
        for b in range(low[1] >> 3, (high[1] >> 3) + 1):
            plane = column & _span(low[1], high[1], b, SIDE)
            for a in range(low[0] >> 3, (high[0] >> 3) + 1):
                row = find_block(space.table, a, b, c)
                for word in range(max(low[0] - SIDE * a, 0), min(high[0] - SIDE * a + 1, SIDE)):
                    added = plane & space.free[row, word] & ~covered[row, word]
                    if added:
                        rows[count] = row
                        count += _is_empty(covered[row])
                        covered[row, word] |= added
    return count


@inlined
def _span(low: int, high: int, block: int, bits_per_voxel: int) -> Any:
    """The bits of the voxels from `low` to `high` that lie in a block, along one axis."""
    first, last = max(low - SIDE * block, 0), min(high - SIDE * block, SIDE - 1)
    return _ALL << np.uint64(first * bits_per_voxel) & _ALL >> np.uint64(64 - (last + 1) * bits_per_voxel)


@inlined
def _is_empty(words: Array) -> bool:
    either = np.uint64(0)
    for word in range(SIDE):
        either |= words[word]
    return not either


@inlined
def _seen_once(space: _Space, covered: Array, rows: Array) -> int:
    """Clears the voxels that several views saw. Moves the rows that keep any to the front, and counts them."""
    count = 0
    for row in rows:
        for word in range(SIDE):
            bits = covered[row, word]
            while bits:
                bit, bits = lowest_bit(bits), bits & (bits - ONE)
                covered[row, word] ^= np.uint64(space.free_views[row, 64 * word + bit] != 1) << np.uint64(bit)
        rows[count] = row
        count += not _is_empty(covered[row])
    return count
