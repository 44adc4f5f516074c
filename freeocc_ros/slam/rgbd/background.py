"""Keeping people and other moving things out of the references, lest the tracker follow them."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.alignment.pyramid import Level, Pyramid

_MOST_MOVING = 0.65  # of the readings; beyond it there is too little else to track
_AROUND = np.ones((3, 3), np.uint8)


def split_background(pyramid: Pyramid, earlier: Level | None, view_from_earlier: Pose) -> tuple[Pyramid, Level]:
    """The view with no depth on what stands in space that was empty, and a small view with what lies behind that."""
    level = pyramid[min(1, len(pyramid) - 1)]
    if earlier is None or earlier.camera != level.camera:
        return pyramid, level
    behind = np.zeros_like(level.depth)
    _splat(earlier.depth, level.camera.intrinsics, view_from_earlier, behind)
    intrudes = (level.depth > 0) & (behind > 0.05 + level.depth * (1.08 + 0.015 * level.depth))
    moving = cv2.morphologyEx(intrudes.view(np.uint8), cv2.MORPH_OPEN, _AROUND)
    if not 0 < moving.sum() < _MOST_MOVING * np.count_nonzero(level.depth):
        return pyramid, level
    margin = cv2.dilate(moving, _AROUND, iterations=2)
    masks = (cv2.resize(margin, each.depth.shape[::-1], interpolation=cv2.INTER_NEAREST) for each in pyramid)
    still = [Level(each.camera, each.grey, each.depth * (mask == 0)) for each, mask in zip(pyramid, masks, strict=True)]
    return still, Level(level.camera, level.grey, np.where(margin, np.maximum(behind, level.depth), level.depth))


@compiled_in_place
def _splat(depth: Array, intrinsics: Intrinsics, motion: Pose, out: Array) -> None:
    """The nearest depth that lands around each pixel of `out`."""
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            u, v, z = projected(intrinsics, moved(motion, lifted(intrinsics, column, row, depth[row, column]), 1.0))
            if depth[row, column] <= 0.0 or z < 0.05:
                continue
            for j in range(max(int(v), 0), min(int(v + 2.0), height)):
                for i in range(max(int(u), 0), min(int(u + 2.0), width)):
                    if out[j, i] == 0.0 or z < out[j, i]:
                        out[j, i] = z
