"""Finds the blocks that a depth image can say anything about, and sorts its samples by block."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.gaussians.depth_view import NEAR_M, TILE, F, corner_of, rotate_to_camera, summarise_band, to_pixel
from freeocc_ros.map.index import SIDE


class Visits(NamedTuple):
    """The blocks in view and not hidden. Those with samples come first."""

    blocks: Array  # (V, 3) int32
    bounds: Array  # (V, 2) how far each lies wholly in front of the depth around it, and the farthest such depth
    starts: Array  # (V + 1,) into `order`
    order: Array  # places in the flattened samples


@compiled
def bounding_box(view: Any, far: float) -> Array:
    """(2, 3): the lowest block in view up to a depth, and one past the highest."""
    (left, right, top, bottom), box, edge = _sides(view), np.empty((2, 3), np.int64), SIDE * view["voxel"]
    for axis in range(3):
        x, y, z = view["rotation"][axis, 0], view["rotation"][axis, 1], view["rotation"][axis, 2]
        least = min(x * left, x * right) + min(y * top, y * bottom) + z
        most = max(x * left, x * right) + max(y * top, y * bottom) + z
        box[0, axis] = np.floor((view["position"][axis] + far * min(least, 0.0)) / edge - 0.01)
        box[1, axis] = np.floor((view["position"][axis] + far * max(most, 0.0)) / edge + 0.01) + 1
    return box


@compiled
def plan_visits(view: Any, tiles: Array, box: Array, homes: Array, counts: Array) -> Visits:
    """A counting sort, which keeps the samples of a block in their order."""
    rows, layers = box[1, 1] - box[0, 1], box[1, 2] - box[0, 2]
    tallies = np.zeros((box[1, 0] - box[0, 0], rows, layers), np.uint32)
    flat, order, hit, found = (
        tallies.reshape(-1),
        np.empty(counts.sum(), np.uint32),
        np.empty(counts.sum() + 1, np.uint32),
        0,
    )
    for band in range(len(counts)):
        for home in homes[band, : counts[band]]:
            hit[np.uint64(found)] = home
            found += flat[home] == 0
            flat[home] += 1
    blocks, bounds = _visible(view, tiles, box, tallies, found)
    starts = np.full(len(blocks) + 1, len(order), np.int64)
    starts[0] = 0
    for i in range(found):
        home = np.int64(hit[i])
        blocks[i, 0], blocks[i, 1] = box[0, 0] + home // (rows * layers), box[0, 1] + home // layers % rows
        blocks[i, 2], bounds[i, 0], bounds[i, 1] = box[0, 2] + home % layers, 0.0, np.inf
        starts[i + 1], flat[home] = starts[i] + flat[home], starts[i]
    for band in range(len(counts)):
        for i in range(counts[band]):
            home = homes[band, i]
            order[flat[home]] = band * homes.shape[1] + i
            flat[home] += 1
    return Visits(blocks, bounds, starts, order)


@compiled
def visible_blocks(view: Any, depth: Array, nearest: Array, tiles: Array) -> Array:
    for band in range(len(tiles)):
        summarise_band(depth, band, nearest, tiles)
    none = np.zeros((0, 0), np.uint32)
    return plan_visits(
        view, tiles, bounding_box(view, np.float64(view["max_range"])), none, np.zeros(0, np.int64)
    ).blocks


@compiled
def _visible(view: Any, tiles: Array, box: Array, hits: Array, count: int) -> tuple[Array, Array]:
    """The blocks without a hit, and their bounds, after `count` rows that are left to the caller."""
    edge, far = F(SIDE * view["voxel"]), F(0)
    for farthest in tiles[:, :, 1].flat:
        far = max(far, min(farthest, view["max_range"]))
    (left, right, top, bottom), near, o, i = _sides(view), bounding_box(view, np.float64(far)), F(0), F(1)
    axes = rotate_to_camera(view, edge, o, o), rotate_to_camera(view, o, edge, o), rotate_to_camera(view, o, o, edge)
    half_x, half_y, half_z = _extent(axes, i, o, o), _extent(axes, o, i, o), _extent(axes, o, o, i)
    past_left, past_right = _extent(axes, i, o, -left), _extent(axes, i, o, -right)
    past_top, past_bottom = _extent(axes, o, i, -top), _extent(axes, o, i, -bottom)
    size = count + (near[1] - near[0]).prod()
    blocks, bounds, middle = np.empty((size, 3), np.int32), np.empty((size, 2), F), F(0.5) * edge
    for a in range(near[0, 0], near[1, 0]):
        for b in range(near[0, 1], near[1, 1]):
            for c in range(near[0, 2], near[1, 2]):
                x, y, z = corner_of(view, a, b, c)
                x, y, z = rotate_to_camera(view, x + middle, y + middle, z + middle)
                if (
                    (z + half_z < NEAR_M)
                    | (z - half_z > far)
                    | (x - left * z < -past_left)
                    | (x - right * z > past_right)
                    | (y - top * z < -past_top)
                    | (y - bottom * z > past_bottom)
                ) or hits[a - box[0, 0], b - box[0, 1], c - box[0, 2]]:
                    continue
                nearest, farthest = o, F(np.inf)
                if z - half_z > NEAR_M:
                    nearest, farthest = _depth_bounds(view, tiles, x, y, z, half_x, half_y, half_z)
                if z - half_z < farthest:
                    blocks[count, 0], blocks[count, 1], blocks[count, 2] = a, b, c
                    bounds[count, 0], bounds[count, 1] = min(nearest, view["max_range"]) - (z + half_z), farthest
                    count += 1
    return blocks[:count], bounds[:count]


@inlined
def _sides(view: Any) -> tuple[Any, Any, Any, Any]:
    """The slopes of the image's left, right, top and bottom edges."""
    u, v = view["cx"] + F(0.5), view["cy"] + F(0.5)
    return -u / view["fx"], (view["width"] - u) / view["fx"], -v / view["fy"], (view["height"] - v) / view["fy"]


@inlined
def _extent(axes: Any, x: Any, y: Any, z: Any) -> Any:
    """Half the range of a linear form over a block."""
    total = F(0)
    for axis in axes:
        total += F(0.5) * abs(axis[0] * x + axis[1] * y + axis[2] * z)
    return total


@inlined
def _depth_bounds(
    view: Any, tiles: Array, x: float, y: float, z: float, half_x: float, half_y: float, half_z: float
) -> tuple[Any, Any]:
    """The least and the greatest depth over a box's image. The least is 0 if that leaves the picture."""
    (u0, v0), (u1, v1) = (
        to_pixel(view, x - half_x, y - half_y, z - half_z),
        to_pixel(view, x - half_x, y - half_y, z + half_z),
    )
    (u2, v2), (u3, v3) = (
        to_pixel(view, x + half_x, y + half_y, z - half_z),
        to_pixel(view, x + half_x, y + half_y, z + half_z),
    )
    left, top, right, bottom = min(u0, u1), min(v0, v1), max(u2, u3), max(v2, v3)
    inside = left >= 0.0 and top >= 0.0 and right < view["width"] and bottom < view["height"]
    nearest, farthest = np.float32(np.inf if inside else 0.0), np.float32(0.0)
    for row in range(max(int(top) // TILE, 0), min(int(bottom) // TILE + 1, tiles.shape[0])):
        for column in range(max(int(left) // TILE, 0), min(int(right) // TILE + 1, tiles.shape[1])):
            nearest, farthest = min(nearest, tiles[row, column, 0]), max(farthest, tiles[row, column, 1])
    return nearest, farthest
