"""Which frames are worth fusing."""

import math

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.frames import DepthNoise, Frame
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.rigid import exceeds, inverse

STILL = (0.01, math.radians(0.5))
STEP = (0.05, math.radians(5.0))
LEAP = (0.3, math.radians(20.0))  # fused whatever the stamps say: folders of sparse views make theirs up
REST_FRAMES = 3
REST_S = 0.085  # three frames at 30 Hz, or one at 10 Hz
FOLLOW_UPS = 4  # the map must see through a removed object several times before it believes it

_REDUCED_FOCAL_PX = 140.0  # a cup at 3 m still covers three pixels by three
_PATCH = np.ones((3, 3), np.uint8)
_BASE, _GROWTH = DepthNoise.base, DepthNoise.growth
_SIGMAS = 6.5  # a still camera makes some hundred million comparisons in an hour
_AVERAGED = 10


class KeyframePolicy:
    """Takes a frame on motion or on change in the scene, then a few more, then none."""

    def __init__(self, max_range: float) -> None:
        self._max_range = max_range
        self._pose: Pose | None = None
        self._depth: Array | None = None
        self._stamp = 0.0
        self._skipped = 0
        self._owed = 0
        self._looks = 1

    def wants(self, frame: Frame, pose: Pose, in_motion: bool = False) -> bool:
        """Decide on a frame, and remember it if it is taken. `in_motion` says that something in view moves."""
        self._skipped += 1
        gap = LEAP if self._pose is None else separation(self._pose, pose)
        due = self._skipped >= REST_FRAMES
        if not (due or exceeds(gap, LEAP) or abs(frame.stamp - self._stamp) >= REST_S):
            return False
        step = max(1, round(frame.camera.fx / _REDUCED_FOCAL_PX))
        depth = None if frame.depth is None else np.minimum(frame.depth[::step, ::step], np.float32(self._max_range))
        if in_motion or exceeds(gap, STEP) or self._changed(depth, frame.camera.strided(step).intrinsics, pose):
            self._owed = FOLLOW_UPS
        elif self._owed and due:
            self._owed -= 1
        else:
            return False
        earlier = None if exceeds(gap, STILL) else self._depth
        if depth is not None and earlier is not None and depth.shape == earlier.shape:
            depth = np.where(depth > 0, depth, earlier)  # a flickering hole is news only once
        self._pose, self._depth, self._stamp, self._skipped, self._looks = pose, depth, frame.stamp, 0, 1
        return True

    def _changed(self, depth: Array | None, intrinsics: Intrinsics, pose: Pose) -> bool:
        if depth is None:
            return False
        if self._pose is None or self._depth is None or self._depth.shape != depth.shape:
            return True
        changed = np.zeros(depth.shape, np.uint8)
        motion = inverse(self._pose) @ pose
        _mark_changes(depth, self._depth, self._looks, intrinsics, motion, self._max_range, changed)
        self._looks += 1
        # Outliers and flickering edges are thin; a thing is not.
        return bool(cv2.erode(changed, _PATCH, borderValue=(0,)).any())


@compiled_in_place
def _mark_changes(
    depth: Array, earlier: Array, looks: int, intrinsics: Intrinsics, earlier_from_now: Pose, far: float, changed: Array
) -> None:
    """`earlier` is the mean of so many looks. The first few are added to it, so that smaller changes stand out."""
    limit = _SIGMAS**2 * (1.0 + 1.0 / min(looks, _AVERAGED))
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            z = depth[row, column]
            u, v, expected = projected(intrinsics, moved(earlier_from_now, lifted(intrinsics, column, row, z), 1.0))
            u, v = u + 0.5, v + 0.5
            if z > 0.0 and expected > 0.0 and 0.0 <= u < width and 0.0 <= v < height:
                known = earlier[int(v), int(u)]
                seen = known if known > 0.0 else far
                if (seen - expected) ** 2 > limit * (_BASE**2 + (_GROWTH * seen * expected) ** 2):
                    changed[row, column] = 1
                elif known > 0.0 and looks < _AVERAGED:
                    earlier[int(v), int(u)] += (expected - known) / (looks + 1)
