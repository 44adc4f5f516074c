"""A posed depth image, prepared for the questions that fusion and carving ask of it."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import ONE, SIDE
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.poses import Pose

NEAR_M = 0.1
"""Nothing closer to the camera than this is carved."""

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


def clearing_up_to(seen: DepthView, depth: Array) -> DepthView:
    """The same view, sweeping only the space before a nearer depth."""
    nearer = prepare(seen.view, depth)
    nearer.tiles[..., 1] = seen.tiles[..., 1]
    return nearer._replace(depth=seen.depth)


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


@inlined
def block_centre(view: Any, blocks: Array, row: int) -> tuple[float, float, float]:
    """In the camera's frame."""
    edge = SIDE * view["voxel"]
    return to_camera(view, (blocks[row, 0] + 0.5) * edge, (blocks[row, 1] + 0.5) * edge, (blocks[row, 2] + 0.5) * edge)


@compiled
def slab_offsets(view: Any) -> Array:
    """(8, 3, 64): from a block's centre to its voxels' centres, in the camera's frame, by word, axis and bit."""
    offsets, voxel = np.empty((SIDE, 3, SIDE * SIDE), np.float32), view["voxel"]
    for word in range(SIDE):
        for bit in range(SIDE * SIDE):
            x, y, z = rotate_to_camera(
                view, (word - 3.5) * voxel, ((bit >> 3) - 3.5) * voxel, ((bit & 7) - 3.5) * voxel
            )
            offsets[word, 0, bit], offsets[word, 1, bit], offsets[word, 2, bit] = x, y, z
    return offsets


@compiled_in_place
def project_slab(view: Any, centre: Any, offsets: Array, word: int, texels: Array, depths: Array) -> None:
    """The flat texel index and the depth of 64 voxel centres at once. Those out of view get an infinite depth."""
    f32 = np.float32
    fx, fy = f32(view["fx"] / TEXEL), f32(view["fy"] / TEXEL)
    cx, cy = f32((view["cx"] + 0.5) / TEXEL), f32((view["cy"] + 0.5) / TEXEL)
    width, height, far = f32(view["width"] / TEXEL), f32(view["height"] / TEXEL), f32(view["max_range"])
    x, y, z, columns = f32(centre[0]), f32(centre[1]), f32(centre[2]), np.ceil(width)
    for bit in range(len(texels)):
        depth = z + offsets[word, 2, bit]
        inverse = f32(1.0) / depth
        u, v = fx * (x + offsets[word, 0, bit]) * inverse + cx, fy * (y + offsets[word, 1, bit]) * inverse + cy
        inside = (depth > f32(NEAR_M)) & (depth <= far) & (u >= f32(0)) & (u < width) & (v >= f32(0)) & (v < height)
        texels[bit] = np.int32(np.floor(v) * columns + np.floor(u) if inside else f32(0))
        depths[bit] = depth if inside else f32(np.inf)


@compiled
def _summarise(depth: Array, nearest: Array, tiles: Array) -> None:
    height = len(depth)
    padded, largest = tiles.shape[1] * TILE, np.iinfo(np.int32).max
    low, band_low, band_high = np.empty(padded, np.int32), np.empty(padded, np.int32), np.empty(padded, np.int32)
    for band in range(len(tiles)):
        band_low[:], band_high[:] = largest, 0
        for row in range(band * TILE // TEXEL, min((band + 1) * TILE // TEXEL, len(nearest))):
            low[:] = largest
            for v in range(row * TEXEL, min((row + 1) * TEXEL, height)):
                _widen(depth[v], low, band_high)
            _fold(low, nearest[row], band_low)
        for tile in range(tiles.shape[1]):
            tiles[band, tile, 0] = band_low[tile * TILE // TEXEL : (tile + 1) * TILE // TEXEL].min()
            tiles[band, tile, 1] = band_high[tile * TILE : (tile + 1) * TILE].max()


@compiled_in_place
def _fold(low: Array, nearest: Array, band_low: Array) -> None:
    for column in range(len(nearest)):
        u = np.uint64(column * TEXEL)
        nearest[column] = min(min(low[u], low[u + ONE]), min(low[u + np.uint64(2)], low[u + np.uint64(3)]))
        band_low[column] = min(band_low[column], nearest[column])


@compiled_in_place
def _widen(line: Array, low: Array, high: Array) -> None:
    for u in range(len(line)):
        low[u] = min(low[u], line[u])
        high[u] = max(high[u], line[u])
