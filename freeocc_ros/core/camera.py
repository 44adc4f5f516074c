"""The pinhole camera. Optical axes: x right, y down, z forward; pixel centres are at integers."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array

Intrinsics = tuple[float, float, float, float]
"""fx, fy, cx, cy."""


@dataclass(frozen=True)
class Camera:
    """Intrinsics of an undistorted image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def intrinsics(self) -> Intrinsics:
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of this image after `cv2.resize`."""
        sx, sy = width / self.width, height / self.height
        return Camera(width, height, self.fx * sx, self.fy * sy, (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5)

    def strided(self, step: int) -> "Camera":
        """The camera of `image[::step, ::step]`."""
        width, height = -(-self.width // step), -(-self.height // step)
        return Camera(width, height, self.fx / step, self.fy / step, self.cx / step, self.cy / step)

    def unproject(self, depth: Array) -> Array:
        """(H, W) depths along z to (H, W, 3) points."""
        x = (np.arange(self.width, dtype=np.float32) - self.cx) / self.fx
        y = (np.arange(self.height, dtype=np.float32)[:, None] - self.cy) / self.fy
        return np.stack([x * depth, y * depth, depth], axis=-1)

    def project(self, points: Array) -> Array:
        """(..., 3) points in front of the camera to (..., 2) pixels (u, v)."""
        return np.asarray(points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy))
