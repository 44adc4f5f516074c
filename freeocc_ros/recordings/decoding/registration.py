"""Redraws a depth image as another camera would see it."""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import NO_RETURN_M
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose

_HALF_PIXEL = 0.55  # a little more than half, so that slanted surfaces show no cracks
_MAX_HALF_FOOTPRINT = 8.0


def register(depth: Array, source: Camera, target_from_source: Pose, target: Camera) -> Array:
    """Each reading covers the pixels under its own footprint, and the nearest wins."""
    registered = np.zeros((target.height, target.width), np.float32)
    projection = target.matrix @ target_from_source[:3]
    projection[:, :3] = projection[:, :3] @ np.linalg.inv(source.matrix)
    half_width = min(_HALF_PIXEL * target.fx / source.fx, _MAX_HALF_FOOTPRINT)
    half_height = min(_HALF_PIXEL * target.fy / source.fy, _MAX_HALF_FOOTPRINT)
    _splat(depth, np.ascontiguousarray(projection), half_width, half_height, registered)
    return registered


@compiled_in_place
def _splat(depth: Array, p: Array, half_width: float, half_height: float, out: Array) -> None:
    height, width = out.shape
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            reading = depth[row, column]
            z = reading * (p[2, 0] * column + p[2, 1] * row + p[2, 2]) + p[2, 3]
            if reading <= 0.0 or not 0.0 < z < 1e6:
                continue
            u = (reading * (p[0, 0] * column + p[0, 1] * row + p[0, 2]) + p[0, 3]) / z
            v = (reading * (p[1, 0] * column + p[1, 1] * row + p[1, 2]) + p[1, 3]) / z
            if not (-half_width < u < width + half_width and -half_height < v < height + half_height):
                continue
            z = NO_RETURN_M if reading == NO_RETURN_M else z
            left, right = max(0, math.ceil(u - half_width)), min(width, math.floor(u + half_width) + 1)
            for y in range(max(0, math.ceil(v - half_height)), min(height, math.floor(v + half_height) + 1)):
                for x in range(left, right):
                    if out[y, x] == 0.0 or z < out[y, x]:
                        out[y, x] = z
