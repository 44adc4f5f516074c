"""The part of one camera's image that another, right beside it, shows too."""

import math

import numpy as np

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Window
from freeocc_ros.core.poses import Pose, separation, transform

_BESIDE = (0.15, math.radians(10.0))
_DEPTHS_M = (0.3, 100.0)
_SEAM = 0.012  # of the width: carving takes the nearest of several pixels, so two views must overlap to leave no gap
_NEARLY_ALL = 0.88


def shared_window(camera: Camera, other: Camera, other_from_camera: Pose) -> Window | None:
    """What `other` shows at any depth. None if the two are not side by side."""
    metres, radians = separation(np.eye(4), other_from_camera)
    if not (metres < _BESIDE[0] and radians < _BESIDE[1]):
        return None
    corners = np.array([[0, 0], [other.width, 0], [0, other.height], [other.width, other.height]]) - 0.5
    rays = np.column_stack([(corners - (other.cx, other.cy)) / (other.fx, other.fy), np.ones(4)])
    points = transform(np.linalg.inv(other_from_camera), np.multiply.outer(_DEPTHS_M, rays))
    if points[..., 2].min() <= 0.0:
        return None
    u, v = np.moveaxis(camera.project(points), -1, 0)
    seam = _SEAM * camera.width
    low = np.array([v[:, :2].max(), u[:, ::2].max()]) + seam
    high = np.array([v[:, 2:].min(), u[:, 1::2].min()]) - seam
    (top, left), (bottom, right) = np.clip([low, high], 0, (camera.height, camera.width)).astype(int).tolist()
    return np.s_[top:bottom, left:right]


def adds_little(camera: Camera, shared: Window | None) -> bool:
    """Whether so little lies outside the window that the view is not worth fusing."""
    if shared is None:
        return False
    rows, columns = (max(part.stop - part.start, 0) for part in shared)
    return bool(rows * columns > _NEARLY_ALL * camera.width * camera.height)
