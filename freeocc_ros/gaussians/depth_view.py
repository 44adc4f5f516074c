"""A posed depth image, prepared for the questions that fusion and carving ask of it."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.poses import Pose
from freeocc_ros.map.index import ONE, SIDE

F = np.float32

NEAR_M = F(0.1)
"""Nothing closer to the camera than this is carved."""

TEXEL = 4
TILE = 16
"""Edges, in pixels, of the squares over which depth is summarised. A band is one row of tiles."""

VIEW = np.dtype(
    [
        ("position", "f8", 3),
        ("stamp", "f8"),
        ("voxel", "f8"),
        ("submap", "i8"),
        ("phase", "i8"),  # shifts the sampled pixels, so that over several views all of a surface is met
        ("rotation", "f4", (3, 3)),  # map_from_camera
        *[(name, "f4") for name in ("fx", "fy", "cx", "cy", "width", "height")],
        *[(name, "f4") for name in ("noise_base", "noise_growth", "max_range")],
    ],
    align=True,
)
"""One record, because Numba takes a record far faster than a dozen arguments."""


class DepthView(NamedTuple):
    camera: Any  # VIEW
    colour: Array
    depth: Array  # the readings to fuse
    variance: Array  # of each, in m²; empty where the view's noise describes them all
    passing: Array  # Gaussians before this depth are missed
    clearing: Array  # space before this depth is free
    nearest: Array  # of `clearing`, per texel; 0 if any of its pixels has no reading
    tiles: Array  # (rows, columns, 2): nearest as above, and farthest


NO_VARIANCE = np.zeros((0, 0), F)


def describe_view(camera: Camera, pose: Pose, noise: DepthNoise, voxel: float, max_range: float) -> Any:
    lens = (*camera.intrinsics, camera.width, camera.height)
    return np.array([(pose[:3, 3], 0.0, voxel, 0, 0, pose[:3, :3], *lens, noise.base, noise.growth, max_range)], VIEW)[
        0
    ]


def empty_summaries(depth: Array) -> tuple[Array, Array]:
    """A DepthView's `nearest` and `tiles`, which `summarise_band` fills."""
    height, width = depth.shape
    return np.empty((-(-height // TEXEL), -(-width // TEXEL)), F), np.empty(
        (-(-height // TILE), -(-width // TILE), 2), F
    )


@inlined
def variance_at(view: Any, z: Any) -> Any:
    base, growth = view["noise_base"], view["noise_growth"] * z * z
    return base * base + growth * growth


@inlined
def rotate_to_camera(view: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    r = view["rotation"]
    return (
        r[0, 0] * x + r[1, 0] * y + r[2, 0] * z,
        r[0, 1] * x + r[1, 1] * y + r[2, 1] * z,
        r[0, 2] * x + r[1, 2] * y + r[2, 2] * z,
    )


@inlined
def corner_of(view: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """From the camera to a block's lowest corner, along the map's axes."""
    edge, position = SIDE * view["voxel"], view["position"]
    return F(x * edge - position[0]), F(y * edge - position[1]), F(z * edge - position[2])


@inlined
def to_pixel(view: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any]:
    """Measured from the image's corner, so that truncating gives the pixel."""
    inverse = F(1) / z
    return view["fx"] * x * inverse + view["cx"] + F(0.5), view["fy"] * y * inverse + view["cy"] + F(0.5)


@compiled
def summarise_band(depth: Array, band: int, nearest: Array, tiles: Array) -> None:
    # Non-negative floats order as their bits do, and integer minima vectorise.
    bits, texels, bounds = depth.view(np.int32), nearest.view(np.int32), tiles.view(np.int32)
    padded, largest = tiles.shape[1] * TILE, np.iinfo(np.int32).max
    low, band_low, band_high = (
        np.empty(padded, np.int32),
        np.full(padded, largest, np.int32),
        np.zeros(padded, np.int32),
    )
    for row in range(band * TILE // TEXEL, min((band + 1) * TILE // TEXEL, len(texels))):
        low[:] = largest
        _widen(bits, row * TEXEL, low, band_high)
        _fold(low, texels[row], band_low)
    _fold_tiles(band_low, band_high, bounds[band])


@compiled_in_place
def _widen(bits: Array, v: int, low: Array, high: Array) -> None:
    last = len(bits) - 1
    a, b, c, d = bits[v], bits[min(v + 1, last)], bits[min(v + 2, last)], bits[min(v + 3, last)]
    for u in range(len(a)):
        low[u], high[u] = min(a[u], b[u], c[u], d[u]), max(high[u], a[u], b[u], c[u], d[u])


@compiled_in_place
def _fold(low: Array, nearest: Array, band_low: Array) -> None:
    for column in range(len(nearest)):
        u = np.uint64(column * TEXEL)
        nearest[column] = min(min(low[u], low[u + ONE]), min(low[u + np.uint64(2)], low[u + np.uint64(3)]))
        band_low[column] = min(band_low[column], nearest[column])


@compiled_in_place
def _fold_tiles(low: Array, high: Array, bounds: Array) -> None:
    for tile in range(len(bounds)):
        nearest, farthest = low[tile * (TILE // TEXEL)], high[tile * TILE]
        for i in range(TILE // TEXEL):
            nearest = min(nearest, low[tile * (TILE // TEXEL) + i])
        for i in range(TILE):
            farthest = max(farthest, high[tile * TILE + i])
        bounds[tile, 0], bounds[tile, 1] = nearest, farthest
