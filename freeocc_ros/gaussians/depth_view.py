"""A posed depth image, prepared for the questions that fusion and carving ask of it."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.poses import Pose

TEXEL = 4
TILE = 16
"""Edges, in pixels, of the squares over which depth is summarised."""

VIEW = np.dtype(
    [
        ("rotation", "f8", (3, 3)),  # map_from_camera
        ("position", "f8", 3),
        *[(name, "f8") for name in ("fx", "fy", "cx", "cy", "width", "height")],
        *[(name, "f8") for name in ("noise_base", "noise_growth", "voxel", "max_range")],
    ]
)
"""One record, because Numba takes a record far faster than a dozen arguments."""


class DepthView(NamedTuple):
    view: Any  # VIEW
    depth: Array
    nearest: Array  # per texel; 0 if any of its pixels has no reading
    tiles: Array  # (rows, columns, 2): nearest as above, and farthest


def describe_view(camera: Camera, pose: Pose, noise: DepthNoise, voxel: float, max_range: float) -> Any:
    fields = (*camera.intrinsics, camera.width, camera.height, noise.base, noise.growth, voxel, max_range)
    return np.array([(pose[:3, :3], pose[:3, 3], *fields)], VIEW)[0]


def prepare(view: Any, depth: Array) -> DepthView:
    height, width = depth.shape
    nearest = np.empty((-(-height // TEXEL), -(-width // TEXEL)), np.float32)
    tiles = np.empty((-(-height // TILE), -(-width // TILE), 2), np.float32)
    # Non-negative floats order as their bits do, and integer minima vectorise.
    _summarise(depth.view(np.int32), nearest.view(np.int32), tiles.view(np.int32))
    return DepthView(view, depth, nearest, tiles)


@inlined
def variance_at(view: Any, z: float) -> Any:
    return view["noise_base"] ** 2 + (view["noise_growth"] * z * z) ** 2


@inlined
def rotate_to_camera(view: Any, x: float, y: float, z: float) -> tuple[float, float, float]:
    r = view["rotation"]
    return (
        r[0, 0] * x + r[1, 0] * y + r[2, 0] * z,
        r[0, 1] * x + r[1, 1] * y + r[2, 1] * z,
        r[0, 2] * x + r[1, 2] * y + r[2, 2] * z,
    )


@inlined
def to_camera(view: Any, x: float, y: float, z: float) -> tuple[float, float, float]:
    return rotate_to_camera(view, x - view["position"][0], y - view["position"][1], z - view["position"][2])


@inlined
def to_pixel(view: Any, x: float, y: float, z: float) -> tuple[float, float]:
    """Measured from the image's corner, so that truncating gives the pixel."""
    inverse = 1.0 / z
    return view["fx"] * x * inverse + view["cx"] + 0.5, view["fy"] * y * inverse + view["cy"] + 0.5


@compiled
def _summarise(depth: Array, nearest: Array, tiles: Array) -> None:
    height, width = depth.shape
    low, high = np.empty(tiles.shape[1] * TILE, np.int32), np.empty(tiles.shape[1] * TILE, np.int32)
    for band in range(len(tiles)):
        high[:] = 0
        tiles[band, :, 0] = np.iinfo(np.int32).max
        for row in range(band * TILE // TEXEL, min((band + 1) * TILE // TEXEL, len(nearest))):
            low[:] = np.iinfo(np.int32).max
            for v in range(row * TEXEL, min((row + 1) * TEXEL, height)):
                _widen(depth[v], low, high)
            for column in range(nearest.shape[1]):
                u = column * TEXEL
                nearest[row, column] = min(min(low[u], low[u + 1]), min(low[u + 2], low[u + 3]))
            for column in range(nearest.shape[1]):
                tile = column * TEXEL // TILE
                tiles[band, tile, 0] = min(tiles[band, tile, 0], nearest[row, column])
        for tile in range(tiles.shape[1]):
            farthest = np.int32(0)
            for u in range(tile * TILE, min((tile + 1) * TILE, width)):
                farthest = max(farthest, high[u])
            tiles[band, tile, 1] = farthest


@compiled_in_place
def _widen(line: Array, low: Array, high: Array) -> None:
    for u in range(len(line)):
        low[u] = min(low[u], line[u])
        high[u] = max(high[u], line[u])
