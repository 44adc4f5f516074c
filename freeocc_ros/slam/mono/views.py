"""A colour frame at the sizes at which it is matched, and the geometry between two of them."""

import functools
import math

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose

FIRST_GUESS_M = 2.0
"""The depth that a scene is taken to have until it is measured. It is also an unscaled map's unit."""

SMALLEST_SIDE_PX = 32
_FAINTEST = 1e-4  # in OpenCV's unit: a slope of about a grey level a pixel in every direction
_FEWEST_CORNERS = 50
_FINE_PIXELS = 320 * 240
_COARSE_PIXELS = 208 * 156


class MonoView:
    def __init__(self, frame: Frame, camera: Camera | None = None) -> None:
        """With `camera`, the frame is resampled to those intrinsics if its own have changed."""
        self.camera, self._colour = _reduced(frame.camera, frame.colour, _FINE_PIXELS)
        if camera and camera != self.camera:
            self.camera, self._colour = camera, reprojected(self._colour, self.camera, camera)
        self.grey = cv2.cvtColor(self._colour, cv2.COLOR_RGB2GRAY)

    @property
    def textured(self) -> bool:
        return len(find_corners(self.grey, self.grey, _FEWEST_CORNERS, 9.0)) == _FEWEST_CORNERS

    @functools.cached_property
    def detail(self) -> Array:
        """The grey image without its shading, which makes it the same under any exposure."""
        return _detail(self.grey, 6.0)

    @functools.cached_property
    def coarse(self) -> tuple[Camera, Array]:
        """What the plane sweep compares, as (H, W, 4) uint8: detail, brightness, hue, and 255 for "inside"."""
        camera, colour = _reduced(self.camera, self._colour, _COARSE_PIXELS)
        grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
        hue = cv2.addWeighted(colour[..., 0], 0.5, colour[..., 2], -0.5, 128.0)
        return camera, cv2.merge([_detail(grey, 1.2), grey, hue, np.full_like(grey, 255)])


def find_corners(grey: Array, ranked_by: Array, count: int, spacing: float, room: Array | bool = True) -> Array:
    """(N, 2) float32 pixels within the mask `room`. Noise alone makes none."""
    real = (cv2.cornerMinEigenVal(grey, 5) > _FAINTEST) & room
    found = cv2.goodFeaturesToTrack(ranked_by, count, 0.003, spacing, mask=real.view(np.uint8), blockSize=5)
    return np.zeros((0, 2), np.float32) if found is None else found.reshape(-1, 2)


def rays_of(camera: Camera, pixels: Array) -> Array:
    return np.asarray((pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy))


def inside(camera: Camera, pixels: Array, margin: float = 0.0) -> Array:
    limit = camera.width - 1 - margin, camera.height - 1 - margin
    return np.asarray(((pixels >= margin) & (pixels <= limit)).all(axis=-1))


def homography(own: Camera, other: Camera, other_from_own: Pose, inverse_depth: float) -> Array:
    """From a camera's pixels to another's, for a plane that faces the first."""
    linear = other_from_own[:3, :3].copy()
    linear[:, 2] += inverse_depth * other_from_own[:3, 3]
    return np.asarray(other.matrix @ linear @ np.linalg.inv(own.matrix))


def reprojected(image: Array, own: Camera, wanted: Camera, interpolation: int = cv2.INTER_LINEAR) -> Array:
    warp = homography(own, wanted, np.eye(4), 0.0)
    return cv2.warpPerspective(image, warp, (wanted.width, wanted.height), flags=interpolation)


def _reduced(camera: Camera, image: Array, pixels: int) -> tuple[Camera, Array]:
    shrink = math.sqrt(pixels / (camera.width * camera.height))
    if shrink > 0.9:
        return camera, image
    size = max(1, round(camera.width * shrink)), max(1, round(camera.height * shrink))
    return camera.resized(*size), cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _detail(grey: Array, reach: float) -> Array:
    level = grey.astype(np.float32)
    detail = level - cv2.GaussianBlur(level, (0, 0), reach)
    contrast = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), reach) + np.float32(16.0))
    return np.asarray(np.clip(128.5 + 40.0 * detail / contrast, 0.0, 255.0).astype(np.uint8))
