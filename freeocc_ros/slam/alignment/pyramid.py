"""A frame at the few small sizes at which it is aligned."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.jit import compiled_in_place, inlined

FINEST_PIXELS = 130_000
COARSEST_PIXELS = 2_500


@dataclass(frozen=True)
class Level:
    camera: Camera
    grey: Array  # (H, W) uint8
    depth: Array  # (H, W) float32

    def halved(self) -> "Level":
        grey = cv2.pyrDown(self.grey)
        depth = np.empty(grey.shape, np.float32)
        _halve_depth(self.depth, depth)
        return Level(self.camera.strided(2), grey, depth)


Pyramid = list[Level]
"""Coarsest first."""


def build_pyramid(level: Level) -> Pyramid:
    while level.grey.size > FINEST_PIXELS:
        level = level.halved()
    levels = [level]
    while levels[0].grey.size > COARSEST_PIXELS:
        levels.insert(0, levels[0].halved())
    return levels


def looked_up(image: Array, pixels: Array) -> Array:
    """The values nearest to (N, 2) pixels (u, v)."""
    columns, rows = np.clip(np.rint(pixels).astype(int), 0, (image.shape[1] - 1, image.shape[0] - 1)).T
    return np.asarray(image[rows, columns])


@inlined
def bilinear(image: Array, u: float, v: float) -> float:
    column, row = np.uint32(u), np.uint32(v)
    right, down = u - column, v - row
    top = image[row, column] * (1.0 - right) + image[row, column + 1] * right
    bottom = image[row + 1, column] * (1.0 - right) + image[row + 1, column + 1] * right
    return float(top + (bottom - top) * down)


@compiled_in_place
def _halve_depth(depth: Array, halved: Array) -> None:
    """Average each kept pixel with the pairs of opposite neighbours that lie on its surface."""
    height, width = depth.shape
    for row in range(halved.shape[0]):
        v = 2 * row
        up, down = depth[max(v - 1, 0)], depth[min(v + 1, height - 1)]
        line = depth[v]
        for column in range(halved.shape[1]):
            u = 2 * column
            left, right = max(u - 1, 0), min(u + 1, width - 1)
            z = line[u]
            limit = z * (np.float32(0.03) + np.float32(0.02) * z)
            total, count = z, np.float32(1.0)
            for a, b in ((line[left], line[right]), (up[u], down[u]), (up[left], down[right]), (up[right], down[left])):
                near = np.float32(max(abs(a - z), abs(b - z)) < limit)
                total += near * (a + b)
                count += near + near
            halved[row, column] = total / count
