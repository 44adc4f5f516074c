"""The part of a view that lies within the robot's given outline."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose, transform

_CELL_M = 0.01
_MARGIN_CELLS = 2  # for noise, and for a mount that was measured with a ruler


class Footprint:
    """A prism over a polygon in the base frame, from the floor up to the robot's height."""

    def __init__(self, corners: list[tuple[float, float]], height: float) -> None:
        self._top = height + _MARGIN_CELLS * _CELL_M
        self._origin = np.min(corners, axis=0) - 2 * _MARGIN_CELLS * _CELL_M
        cells = np.rint((corners - self._origin) / _CELL_M).astype(np.int32)
        inside = np.zeros(cells.max(axis=0)[::-1] + 2 * _MARGIN_CELLS + 1, np.uint8)
        cv2.fillPoly(inside, [cells], (1,))
        self._inside = cv2.dilate(inside, np.ones((2 * _MARGIN_CELLS + 1,) * 2, np.uint8)) > 0
        self._radius = float(np.hypot(*np.transpose(corners)).max()) + 2 * _MARGIN_CELLS * _CELL_M

    def covers(self, camera: Camera, depth: Array, mount: Pose) -> Array:
        """(H, W) bool. `mount` is base_from_camera."""
        covered = (depth > 0) & (depth < np.hypot(self._radius, self._top) + np.linalg.norm(mount[:3, 3]))
        points = transform(mount.astype(np.float32), camera.unproject(depth)[covered])
        cells = np.rint((points[:, :2] - self._origin) / _CELL_M).astype(int)
        column, row = cells.clip(0, np.array(self._inside.shape[::-1]) - 1).T
        covered[covered] = self._inside[row, column] & (points[:, 2] < self._top)
        return np.asarray(covered)
