"""The past views that refinement compares its renderings with."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import NO_RETURN_M, Keyframe, Viewpoint
from freeocc_ros.core.view_descriptors import most_redundant

CAPACITY = 160  # of at most 400 kB each
_MOST_PIXELS = 320 * 240


@dataclass(frozen=True)
class TrainingView:
    camera: Camera
    colour: Array  # (H, W, 3) uint8
    depth: Array  # (H, W) float16
    viewpoint: Viewpoint


def reduced(
    camera: Camera, colour: Array, depth: Array, viewpoint: Viewpoint, moving: Array | None = None
) -> TrainingView:
    step = math.ceil(math.sqrt(depth.size / _MOST_PIXELS))
    size = max(1, camera.width // step), max(1, camera.height // step)
    depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    depth[depth >= NO_RETURN_M] = 0
    if moving is not None:  # no depth, and so no loss, wherever a moving thing tints a pixel
        depth[cv2.resize(moving.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0] = 0
    colour = cv2.resize(colour, size, interpolation=cv2.INTER_AREA)
    return TrainingView(camera.resized(*size), colour, depth.astype(np.float16), viewpoint)


class ViewStore:
    """When it is full, the older of the two views that overlap most goes."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.views: list[TrainingView] = []  # oldest first
        self._capacity = capacity

    def add(self, keyframe: Keyframe) -> bool:
        """Returns whether the keyframe is of use."""
        if keyframe.depth is None or not keyframe.colour_trusted:
            return False
        self.views.append(
            reduced(keyframe.camera, keyframe.colour, keyframe.depth, keyframe.viewpoint, keyframe.moving)
        )
        if len(self.views) > self._capacity:
            del self.views[most_redundant(np.array([view.viewpoint.pose for view in self.views]))]
        return True
