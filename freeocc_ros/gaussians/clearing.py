"""How far estimated depth may clear. Its errors span many pixels and views, so their agreement is no margin."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera

SIGMAS = 1.5
SCALE_ERROR = 0.2
"""The share of a depth by which a drifting scale or a mismatch may have stretched it."""
ANGLE_ERROR = 0.05
"""Radians by which a surface may lie beside where it is seen: poses drift, and matching eats into thin things."""
FLOOR_ERROR_M = 0.045
"""How far above the floor its rays stop. With the margin of other surfaces, a robot could drive nowhere."""

_BENEATH, _BROAD = 0.02, 0.15  # at most and at least these shares of the readings lie under a floor, and on it
_FLOOR_M = 0.06
_LOWEST_CAMERA_M = 0.1
_STEP = 4


def nearest_plausible(camera: Camera, depth: Array, variance: Array, up: Array) -> Array:
    """The least of z·(1 − SCALE_ERROR) − SIGMAS·σ within ANGLE_ERROR of each pixel, and 0 where there is no depth.

    `up` is in the camera's axes, and tells the floor apart.
    """
    own = depth - np.float32(SIGMAS) * np.sqrt(np.where(depth > 0, variance, np.float32(0)))
    limits = np.where(depth > 0, own - np.float32(SCALE_ERROR) * depth, np.float32(np.inf))
    heights = camera.unproject(depth) @ up.astype(np.float32)
    if level := _floor_level(heights[::_STEP, ::_STEP][depth[::_STEP, ::_STEP] > 0]):
        limits[np.abs(heights - level) < _FLOOR_M] = np.inf
        own += np.float32(FLOOR_ERROR_M / level) * depth
    side = 2 * round(ANGLE_ERROR * camera.fx) + 1
    return np.minimum(own, cv2.erode(limits, np.ones((side, side), np.uint8))).clip(0).astype(np.float32)


def _floor_level(heights: Array) -> float:
    """Of readings' heights above the camera: that of the lowest level if it is broad, or else 0."""
    if not len(heights):
        return 0.0
    lowest = heights[heights <= np.quantile(heights, _BENEATH) + 2 * _FLOOR_M]
    level = float(np.median(lowest))
    return level if level < -_LOWEST_CAMERA_M and len(lowest) > _BROAD * len(heights) else 0.0
