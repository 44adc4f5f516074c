"""A view at some 80 by 60 pixels: enough to tell things apart, and to hold one view against another."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera, Intrinsics
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.reprojection import Point, lifted
from freeocc_ros.slam.alignment.pyramid import Level

LEVEL_COSINE = 0.8
"""A surface is level if its normal is this close to the vertical."""

FARTHEST_M = 6.0
"""Beyond it, depth is too rough to compare."""
OUTLINE = 32

_SCATTER = (np.arange(OUTLINE) + np.random.default_rng(0).random(OUTLINE)) / OUTLINE
_PIXELS = 4800
_GAP = 2  # pixels


@dataclass(frozen=True)
class Thumbnail:
    camera: Camera
    grey: Array  # (H, W) uint8
    depth: Array  # (H, W) float32

    @classmethod
    def of(cls, level: Level) -> "Thumbnail":
        step = max(1, min(round(math.sqrt(level.grey.size / _PIXELS)), *level.grey.shape))
        rows, columns = (side // step for side in level.grey.shape)
        whole, centres = np.s_[: rows * step, : columns * step], np.s_[step // 2 :: step, step // 2 :: step]
        grey = cv2.resize(level.grey[whole], (columns, rows), interpolation=cv2.INTER_AREA)
        fx, fy, cx, cy = level.camera.intrinsics
        camera = Camera(columns, rows, fx / step, fy / step, (cx - step // 2) / step, (cy - step // 2) / step)
        return cls(camera, grey, np.ascontiguousarray(level.depth[whole][centres]))

    @functools.cached_property
    def normals(self) -> Array:
        """(H, W, 3) float32 unit vectors towards the camera; zero where there is none."""
        return _normals(self.depth, self.camera.intrinsics)

    @functools.cached_property
    def outline(self) -> Array:
        """(4, OUTLINE) homogeneous points that stand for what it shows; NaN if that is nothing."""
        pixels = np.flatnonzero((self.depth > 0) & (self.depth < FARTHEST_M))
        if not len(pixels):
            return np.full((4, OUTLINE), np.nan)
        rows, columns = np.divmod(pixels[(_SCATTER * len(pixels)).astype(int)], self.depth.shape[1])
        depths, (fx, fy, cx, cy) = self.depth[rows, columns], self.camera.intrinsics
        return np.array([(columns - cx) / fx * depths, (rows - cy) / fy * depths, depths, np.ones(OUTLINE)])


@inlined
def depth_noise(z: float) -> float:
    """By how much two readings of one surface may differ, between well-posed views."""
    return 0.03 + 0.012 * z * z


@inlined
def span(image: Array, u: float, v: float) -> tuple[float, float]:
    """The least and the greatest of the nine values around a pixel that are not 0; (0, 0) at the border."""
    if not (0.5 <= u < image.shape[1] - 1.5 and 0.5 <= v < image.shape[0] - 1.5):
        return 0.0, 0.0
    low, high = np.inf, 0.0
    for j in range(int(v - 0.5), int(v - 0.5) + 3):
        for i in range(int(u - 0.5), int(u - 0.5) + 3):
            if image[j, i] > 0.0:
                low, high = min(low, image[j, i]), max(high, image[j, i])
    return min(low, high), high


@compiled
def _normals(depth: Array, intrinsics: Intrinsics) -> Array:
    normals = np.zeros((depth.shape[0], depth.shape[1], 3), np.float32)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            if depth[v, u] > 0.0:
                a, b = _tangent(depth, intrinsics, u, v, 0, _GAP), _tangent(depth, intrinsics, u, v, _GAP, 0)
                x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
                scale = 1.0 / max(math.sqrt(x * x + y * y + z * z), 1e-12)
                normals[v, u, 0], normals[v, u, 1], normals[v, u, 2] = x * scale, y * scale, z * scale
    return normals


@inlined
def _tangent(depth: Array, intrinsics: Intrinsics, u: int, v: int, du: int, dv: int) -> Point:
    """Along (du, dv), by whichever neighbour is more likely on the same surface; zero if there is none."""
    z, least = depth[v, u], np.inf
    x, y, _ = lifted(intrinsics, u, v, z)
    tangent = 0.0, 0.0, 0.0
    for sign in (1, -1):
        i, j = u + sign * du, v + sign * dv
        if 0 <= i < depth.shape[1] and 0 <= j < depth.shape[0] and depth[j, i] > 0.0 and abs(depth[j, i] - z) < least:
            other, least = lifted(intrinsics, i, j, depth[j, i]), abs(depth[j, i] - z)
            tangent = sign * (other[0] - x), sign * (other[1] - y), sign * np.float64(other[2] - z)
    return tangent
