"""Finds the blocks that a depth image can say anything about."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import SIDE
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.gaussians.depth_view import NEAR_M, TILE, rotate_to_camera, to_camera, to_pixel


@compiled
def visible_blocks(view: Any, tiles: Array) -> tuple[Array, Array]:
    """The (N, 3) blocks in view and not hidden, and how far each lies wholly in front of the depth around it."""
    edge, far = SIDE * view["voxel"], 0.0
    for farthest in tiles[:, :, 1].flat:
        far = max(far, min(farthest, view["max_range"]))
    left, right = -(view["cx"] + 0.5) / view["fx"], (view["width"] - 0.5 - view["cx"]) / view["fx"]
    top, bottom = -(view["cy"] + 0.5) / view["fy"], (view["height"] - 0.5 - view["cy"]) / view["fy"]
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for axis in range(3):
        x, y, z = view["rotation"][axis, 0], view["rotation"][axis, 1], view["rotation"][axis, 2]
        least, most = (
            min(x * left, x * right) + min(y * top, y * bottom),
            max(x * left, x * right) + max(y * top, y * bottom),
        )
        low[axis] = np.floor((view["position"][axis] + far * min(least + z, 0.0)) / edge)
        high[axis] = np.floor((view["position"][axis] + far * max(most + z, 0.0)) / edge) + 1

    axes = (
        rotate_to_camera(view, edge, 0.0, 0.0),
        rotate_to_camera(view, 0.0, edge, 0.0),
        rotate_to_camera(view, 0.0, 0.0, edge),
    )
    half_x, half_y, half_z = _extent(axes, 1.0, 0.0, 0.0), _extent(axes, 0.0, 1.0, 0.0), _extent(axes, 0.0, 0.0, 1.0)
    slack_left, slack_right = _extent(axes, 1.0, 0.0, -left), _extent(axes, 1.0, 0.0, -right)
    slack_top, slack_bottom = _extent(axes, 0.0, 1.0, -top), _extent(axes, 0.0, 1.0, -bottom)

    size = (high[0] - low[0]) * (high[1] - low[1]) * (high[2] - low[2])
    blocks, clearance, count = np.empty((size, 3), np.int32), np.empty(size, np.float32), 0
    for i in range(low[0], high[0]):
        for j in range(low[1], high[1]):
            for k in range(low[2], high[2]):
                x, y, z = to_camera(view, (i + 0.5) * edge, (j + 0.5) * edge, (k + 0.5) * edge)
                if (
                    (z + half_z < NEAR_M)
                    | (z - half_z > far)
                    | (x - left * z < -slack_left)
                    | (x - right * z > slack_right)
                    | (y - top * z < -slack_top)
                    | (y - bottom * z > slack_bottom)
                ):
                    continue
                nearest, farthest = 0.0, far
                if z - half_z > NEAR_M:
                    nearest, farthest = _depth_bounds(view, tiles, x, y, z, half_x, half_y, half_z)
                if z - half_z < farthest:
                    blocks[count, 0], blocks[count, 1], blocks[count, 2] = i, j, k
                    clearance[count] = min(nearest, view["max_range"]) - (z + half_z)
                    count += 1
    return blocks[:count], clearance[:count]


@inlined
def _extent(axes: Any, x: float, y: float, z: float) -> float:
    """Half the range of a linear form over a block."""
    total = 0.0
    for axis in axes:
        total += 0.5 * abs(axis[0] * x + axis[1] * y + axis[2] * z)
    return total


@inlined
def _depth_bounds(
    view: Any, tiles: Array, x: float, y: float, z: float, half_x: float, half_y: float, half_z: float
) -> tuple[float, float]:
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
    return float(nearest), float(farthest)
